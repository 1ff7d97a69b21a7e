"""Builds and runs, each in a fresh worker process."""
