"""What other tools of this field write."""
