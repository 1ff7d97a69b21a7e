"""The analysis of a user's files, which several commands share."""
