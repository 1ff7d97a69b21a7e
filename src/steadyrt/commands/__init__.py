"""One function for each command: check the request, run the experiment, return a record."""
