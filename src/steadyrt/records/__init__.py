"""Typed, versioned data. Imports nothing else of steadyrt."""
