"""How a command declares its options, and what it gets when it is called."""
