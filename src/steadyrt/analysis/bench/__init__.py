"""Runs in fresh processes, as estimates."""
