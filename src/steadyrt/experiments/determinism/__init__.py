"""Running a model again with one thing changed, and comparing the bits."""
