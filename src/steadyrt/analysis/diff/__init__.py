"""How two builds differ."""
