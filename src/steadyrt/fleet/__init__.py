"""Runs a command's tasks on one device, or on several: of this machine, or of a Dask cluster."""
