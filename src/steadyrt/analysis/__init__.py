"""Turns measurements and files into estimates, verdicts and findings."""
