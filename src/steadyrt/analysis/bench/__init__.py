"""The estimates and findings of runs in fresh processes."""
