"""Independent builds of one model, as components of variation and variants."""
