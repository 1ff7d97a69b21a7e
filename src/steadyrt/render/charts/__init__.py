"""The charts of a page. Only these modules import matplotlib."""
