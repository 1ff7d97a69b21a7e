"""Spreading an experiment over several devices, on this machine or on a cluster."""
