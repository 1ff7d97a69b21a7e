"""Builds and runs, live or from files, in the one form that variance and compare analyse."""
