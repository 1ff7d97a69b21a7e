"""Lists the files to read, and names the runs in them."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from steadyrt.errors import InputError
from steadyrt.formats.files import natural_order
from steadyrt.formats.text_file import STDIN

MAX_FILES = 10_000
MAX_RUNS = 1000


class ListedFile(NamedTuple):
    path: Path
    named: bool
    """Whether the user named it, and not just its folder."""


def list_files(paths: Sequence[Path]) -> list[ListedFile]:
    """List each file once, in the order given. A folder's files are in natural order."""
    listed: dict[str, ListedFile] = {}
    for path in paths:
        named = path == STDIN or not os.path.isdir(path)  # noqa: PTH112  # is_dir can raise.
        files = [path] if named else sorted(islice(_walk(path), MAX_FILES + 1), key=natural_order)
        if len(files) > MAX_FILES:
            raise InputError(f"{path} contains over {MAX_FILES:,} files. Name those that you want.")
        for file in files:
            listed.setdefault(os.path.realpath(file), ListedFile(file, named))
    return list(listed.values())


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        yield from filter(Path.is_file, paths)


def run_names(name: str, count: int) -> list[str]:
    check_run_count(name, count)
    return [name] if count == 1 else [f"{name}#{number + 1}" for number in range(count)]


def check_run_count(name: str, count: int) -> None:
    if count > MAX_RUNS:
        raise InputError(f"{name} contains over {MAX_RUNS:,} runs. Split it.")
