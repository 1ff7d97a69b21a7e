"""Generated models, named demo:NAME."""
