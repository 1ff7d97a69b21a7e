"""What a log says that its engine cost: time to build, size, and working memory."""

import re

from steadyrt.formats.numbers import NUMBER
from steadyrt.records.file_run import FileRun
from steadyrt.records.size import Size

_FIGURE = re.compile(
    "(Engine built in|Created engine with size|Loaded engine size|Total Activation Memory|"
    rf"Created execution context with device memory size):? ({NUMBER})"
)
_LARGEST = 2**40


def read_costs(texts: list[str], run: FileRun) -> None:
    stated = ((found[1], float(found[2])) for found in map(_FIGURE.match, texts) if found)
    figures = {label: value for label, value in stated if 0 <= value < _LARGEST}
    run.build_s = figures.get("Engine built in") or None

    if created := figures.get("Created engine with size"):
        run.engine_size = Size.from_six_digits(created)
    elif (loaded := figures.get("Loaded engine size")) is not None:
        run.engine_size = Size.from_whole_mib(int(loaded))

    if context := figures.get("Created execution context with device memory size"):
        run.memory_size = Size.from_six_digits(context)
    elif activations := figures.get("Total Activation Memory"):
        run.memory_size = Size.exactly(int(activations))

    run.engine_bytes = run.engine_size.nearest_bytes if run.engine_size else None
    run.memory_bytes = run.memory_size.nearest_bytes if run.memory_size else None
