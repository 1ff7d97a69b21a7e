"""What a log says that its engine cost: time to build, size, and working memory."""

import re

from steadyrt.formats.numbers import NUMBER
from steadyrt.records.file_run import FileRun

_MIB = 2**20
_FIGURE = re.compile(
    "(Engine built in|Created engine with size|Loaded engine size|Total Activation Memory|"
    rf"Created execution context with device memory size):? ({NUMBER})"
)
_LARGEST = 2**50


def read_costs(texts: list[str], run: FileRun) -> None:
    figures = {found[1]: float(found[2]) for found in map(_FIGURE.match, texts) if found}

    def size(*choices: tuple[str, int]) -> int | None:
        sizes = (figures.get(label, 0) * unit for label, unit in choices)
        return next((round(size) for size in sizes if 0 < size < _LARGEST), None)

    if 0 < (seconds := figures.get("Engine built in", 0)) < _LARGEST:
        run.build_s = seconds
    # The size on loading is rounded down to whole MiB, so it is a last resort.
    run.engine_bytes = size(("Created engine with size", _MIB), ("Loaded engine size", _MIB))
    run.memory_bytes = size(
        ("Created execution context with device memory size", _MIB), ("Total Activation Memory", 1)
    )
