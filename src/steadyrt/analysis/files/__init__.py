"""What several commands conclude from a user's files."""
