"""What users' files show."""
