"""The same work on several devices, on this machine or through Dask."""
