"""Records in; estimates, verdicts and findings out."""
