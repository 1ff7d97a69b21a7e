"""The command line, which is made from the commands' declared options."""
