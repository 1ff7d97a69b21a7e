"""Reads the state of the GPU and the host."""
