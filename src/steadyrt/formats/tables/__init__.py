"""Times in tables, JSON and logs. A number is a latency only if something says that it is."""
