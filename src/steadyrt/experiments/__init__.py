"""What to run, in which process, and when to stop."""
