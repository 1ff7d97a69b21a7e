"""The charts of a page. Only these modules and the commands' `charts.py` import matplotlib."""
