"""The runs in a log of a tool that prints a summary, and not its queries."""

import re
from collections.abc import Iterator
from operator import itemgetter

from steadyrt.errors import InputError
from steadyrt.formats import damage
from steadyrt.formats.numbers import NUMBER
from steadyrt.formats.sources import run_names
from steadyrt.formats.tables.cells import UNITS_MS
from steadyrt.formats.text_file import TextFile
from steadyrt.formats.tools.summary_layouts import LAYOUTS, Layout
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import FileRun, Setup, Stated

_SETTINGS = ("model", "runner", "threads", "batch", "concurrency", "rate", "flags", "command")
_SAME_RUN = ("samples_per_s", "concurrency")
_NAMES = {"average": "mean", "avg": "mean", "p50": "median", "p999": "p99.9"}
_STATISTIC = re.compile(r"min|max|mean|median|p[\d.]+")
# A number that the file's end or a wrapped line may have cut is not read.
_WHOLE_NUMBER = NUMBER + r"(?![\d.]|\Z|\n[\d.]+\n)"


def read_tool_output(file: TextFile, *, alone: bool) -> Explanation:
    """`alone` says that the file holds nothing else."""
    layouts = [layout for layout in LAYOUTS if re.search(layout.marker, file.text)]
    printed = [(end, one, run) for one in layouts for end, run in _printed_runs(one, file.text)]
    started = [(layout, run) for _, layout, run in printed if "started" in run]
    counted = {(*map(run.get, _SAME_RUN),) for *_, run in printed if "queries" in run}
    runs = []
    for _, layout, figures in sorted(printed, key=itemgetter(0)):
        is_new = layout.repeats and (*map(figures.get, _SAME_RUN),) not in counted
        if (run := _to_run(layout.tool, figures)).latency_ms and (run.queries or is_new):
            runs.append(run)
    if alone and started and not runs:
        raise InputError(
            f"{file.name} is a log of {started[0][0].tool} without a whole summary. Look there "
            "for an error, or save the whole log, with no lines wrapped."
        )
    found = Explanation(runs=runs)
    if any(list(run)[-1] not in layout.ends for layout, run in started):
        found.findings.append(damage.truncated(file.name, f"{len(runs)} of {len(started)} runs"))
    for run, name in zip(runs, run_names(file.name, len(runs)), strict=True):
        run.source = name
    return found


def _printed_runs(layout: Layout, text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield where each run ends: where a line belongs before the last one, or repeats a figure."""
    lines = (line.replace("<time>", "<time> ?(?P<unit>[mu]?s)") for line in layout.lines)
    patterns = (re.sub(r"(?<!P)<\w+>", lambda m: f"(?P{m[0]}{_WHOLE_NUMBER})", x) for x in lines)
    matches = [(m, line) for line, one in enumerate(patterns) for m in re.finditer(one, text)]
    run: dict[str, str] = {}
    shared: dict[str, str] = {}
    last, end = -1, 0
    for match, line in sorted(matches, key=lambda pair: pair[0].start()):
        figures = {name: value for name, value in match.groupdict().items() if value}
        if "time" in figures:
            name = figures.pop("statistic", shared.get("statistic", "")).lower()
            time_ms = float(figures.pop("time")) * UNITS_MS[figures.pop("unit")]
            figures[_NAMES.get(name, name)] = f"{time_ms:.12g}"
        if line < last or (line == last and figures.keys() & run.keys()):
            yield end, run
            shared = shared if line >= layout.shared_lines else {}
            run = dict(shared)
        shared |= figures if line < layout.shared_lines else {}
        run |= figures
        last, end = line, match.end()
    yield end, run


def _to_run(tool: str, printed: dict[str, str]) -> FileRun:
    run = FileRun(source="", formats=["summary"], tool=tool)
    run.configuration = {name: printed[name].strip() for name in _SETTINGS if name in printed}
    batch = int(float(printed.get("batch", 0))) or None
    run.setup = Setup(model=printed.get("model"), implicit_batch=batch)
    run.queries = int(float(printed.get("queries", 0))) * (batch or 1) or None
    run.samples_per_s = float(printed.get("samples_per_s", 0)) or None
    run.throughput_qps = float(printed.get("qps", 0)) or (batch and run.samples_per_s)
    times = {name: float(printed[name]) for name in filter(_STATISTIC.fullmatch, printed)}
    run.latency_ms = Stated.of(times) if times else None
    return run
