"""The backends that other packages add, through `steadyrt.extend`."""
