"""Runs in order, pauses and loops, as changes of time and their causes."""
