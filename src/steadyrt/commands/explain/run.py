"""`steadyrt.explain`."""

import os
from collections.abc import Sequence

from steadyrt.analysis.files.reading import (
    for_files,
    nothing_read,
    read_files,
    to_hints,
    to_max_mib,
)
from steadyrt.commands.arguments import to_path, to_paths
from steadyrt.commands.explain.glossary import define
from steadyrt.commands.public import public
from steadyrt.errors import InputError
from steadyrt.formats.files import PathLike, check_destinations
from steadyrt.formats.record_file import save
from steadyrt.formats.sources import list_files
from steadyrt.records.explanation import Explanation


@public
def explain(
    paths: PathLike | Sequence[PathLike] = (),
    *,
    metric: str | None = None,
    warmup_ms: float | None = None,
    column: str | int | None = None,
    pattern: str | None = None,
    unit: str | None = None,
    decimal: str | None = None,
    max_mib: float | None = None,
    output: PathLike | None = None,
) -> Explanation:
    """Reads files of trtexec, tegrastats, nvidia-smi or steadyrt, or plain latencies.

    `paths` are files or folders, or "-" for stdin. Each keyword is the flag of `steadyrt explain`
    with that name. A file that cannot be read becomes a finding; if none can, this raises
    `InputError`.
    """
    definitions = define(metric) if metric is not None else []
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given and not definitions:
        raise InputError("Name the files or folders to explain, or a --metric to define.")
    if warmup_ms is not None and not warmup_ms >= 0:
        raise InputError(f"--warmup-ms cannot be {warmup_ms!r}. Give 0 or more.")
    hints, limit = to_hints(column, pattern, unit, decimal), to_max_mib(max_mib)
    files = list_files(list(map(to_path, given)))
    listed = [file.path for file in files]
    check_destinations(to_paths(output), listed)

    contents = read_files(files, for_files(hints, listed, limit), limit)
    contents.analyse(contents.empty_files, warmup_ms)
    record = contents.found
    if given and record.is_empty:
        if definitions and not any(map(os.path.lexists, given)):
            raise InputError(f"{given[0]} does not exist. To define several metrics, use commas.")
        raise nothing_read(record.findings, "The folder holds no files.")
    record.definitions = definitions
    if output is not None:
        save(record, output)
    return record
