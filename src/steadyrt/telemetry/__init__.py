"""Readings of the device while it works."""
