"""Finds how two builds differ."""
