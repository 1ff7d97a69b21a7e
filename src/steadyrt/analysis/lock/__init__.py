"""Whether a rebuild is the locked build, and what a search has shown."""
