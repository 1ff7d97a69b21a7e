"""Backends whose every run is one start of another program."""
