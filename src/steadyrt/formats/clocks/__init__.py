"""Logs of a GPU's clocks."""
