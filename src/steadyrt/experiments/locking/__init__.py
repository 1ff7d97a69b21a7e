"""Finding the best build, and the one that a lock holds for this machine."""
