"""The running `steadyrt` command. This imports no library, so that `--help` stays quick."""

from contextvars import ContextVar

command_line: ContextVar[list[str] | None] = ContextVar("command_line", default=None)
"""Its words, which its records get when they are saved or shown."""
