"""Reads a user's command line, which is run without a shell."""

import os
import re
import shutil

from steadyrt.errors import InputError
from steadyrt.processes import split_command

PREFIX = "cmd:"
_SHELL_SYNTAX = re.compile(r"(?<!\S)(\|\|?|&&?|[0-9&]?>>?\S*|<\S*)(?!\S)|;(?!\S)")
_QUOTED = re.compile(r"""\\.|"(?:\\.|[^"\\])*"|'[^']*'""")


def parse_command(text: str, name: str) -> list[str]:
    """Return the words of a command whose program exists. Errors call the command `name`."""
    try:
        words = split_command(text)
    except ValueError as error:
        raise InputError(f"Cannot read {name} {text!r}: {error}.") from None
    if not words:
        raise InputError(f"{name} is empty. Name a program, with its arguments.")
    syntax = _SHELL_SYNTAX.search(_QUOTED.sub("_", text))
    if syntax or (syntax := re.fullmatch(r"\w+=.*", words[0])):
        raise InputError(
            f"{name} runs without a shell, so it cannot use {syntax[0]!r}. Write sh -c '...' for "
            "pipes and redirections, or env NAME=VALUE before the program."
        )
    # A shell does not expand ~ within the quotes around the whole command.
    words = [os.path.expanduser(word) for word in words]  # noqa: PTH111  # Path would drop "./".
    if not shutil.which(program := words[0]):
        cause = "does not exist" if os.sep in program else "is not on the PATH"
        if os.path.lexists(program):
            cause = (
                "is not an executable file" if os.sep in program else f"{cause}. Write ./{program}"
            )
        raise InputError(f"The program {program} {cause}.")
    return words
