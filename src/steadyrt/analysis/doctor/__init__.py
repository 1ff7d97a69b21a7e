"""A machine's settings and noise, as findings."""
