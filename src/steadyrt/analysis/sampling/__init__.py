"""Builds and runs, measured or read from files, in the form that variance and compare use."""
