"""The running command. This imports no library, so that `--help` stays quick."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

command_line: ContextVar[list[str] | None] = ContextVar("command_line", default=None)
"""Its words, which its records get when they are saved or shown."""
python_call: ContextVar[str | None] = ContextVar("python_call", default=None)
"""The same, where it was called from Python."""
output_kinds: ContextVar[Mapping[Path, str] | None] = ContextVar("output_kinds", default=None)
"""The kind of file that it is to write to each path."""


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
