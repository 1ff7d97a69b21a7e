"""trtexec's command line, log, times and profile."""
