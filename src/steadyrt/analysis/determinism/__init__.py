"""What differences between outputs mean, and where they begin."""
