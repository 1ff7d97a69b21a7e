"""One reader or writer for each outside format."""
