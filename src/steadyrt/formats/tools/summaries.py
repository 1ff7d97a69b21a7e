"""Reads the logs of tools that print a summary, and not each query's time."""

import re
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

from steadyrt.errors import InputError
from steadyrt.formats import damage
from steadyrt.formats.numbers import NUMBER
from steadyrt.formats.sources import run_names
from steadyrt.formats.tables.cells import UNITS_MS
from steadyrt.formats.text_file import TextFile
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import FileRun, Setup, Stated

_SETTINGS = ("model", "runner", "threads", "batch", "concurrency", "rate", "flags", "command")
_SAME_RUN = ("samples_per_s", "concurrency")
_NAMES = {"average": "mean", "avg": "mean", "p50": "median", "p999": "p99.9"}
_STATISTIC = re.compile(r"min|max|mean|median|p[\d.]+")
# A number that the file's end or a wrapped line may have cut is not read.
_COMPLETE_NUMBER = NUMBER + r"(?![\d.]|\Z|\n[\d.]+\n)"


class _Summary(NamedTuple):
    """The lines in which a tool prints its summary, in their order.

    `<name>` is a number. `<time>` is the number and unit of the latency's `statistic`.
    """

    tool: str
    marker: str
    lines: tuple[str, ...]
    ends: tuple[str, ...] = ("mean",)  # The figures with which a complete summary ends.
    shared_lines: int = 0  # How many of the first lines are printed once for several runs.
    repeats: bool = False  # It lists the runs of the layout before it again, without their counts.


_PERF_TEST = (
    r"onnxruntime_perf_test\S* (?P<command>(?:\S+ +){0,40}?(?P<model>\S+\.(?:onnx|ort))\b.*)",
    r"Setting intra_op_num_threads to <threads>",
    r"(?P<started>Session creation time cost)",
    r"Total inference requests: ?<queries>",
    r"(?P<statistic>Average) inference time cost(?: total)?: ?<time>",
    r"Number of inferences per second: ?<qps>",
    r"(?P<statistic>Min|Max|P\d{2,3}) Latency(?::| is) ?<time>",
)
_POLYGRAPHY = (
    r"RUNNING \| Command: \S+ run (?P<model>[^\s-]\S*)?(?P<flags>.*)",
    r"\| (?P<started>Activating) and starting inference",
    r"\] (?P<runner>[\w-]{1,99}?)(?:-N\d+-[\d/:-]+)? *\| Completed <queries> iteration\(s\) in "
    r"\S+ ms \| (?P<statistic>Average) inference time: <time>",
)
_PERF_ANALYZER = (
    r"perf_(?:analyzer|client) (?:\S+ +){0,40}?-m +(?P<model>\S+)",
    r"Measurement Settings \*\*\*(?:\s.{0,200}Batch size: <batch>)?",
    r"(?P<started>Request) (?:concurrency: <concurrency>|Rate: <rate> inference requests)",
    r"Client: *\n.{0,200}Request count: <queries>",
    r"(?<!Response )Throughput: <samples_per_s> infer/sec",
    r"(?<!sec\. )(?P<statistic>Avg|p\d{1,2}) latency: <time>ec",
)
_PERF_ANALYZER_LAST = (
    *_PERF_ANALYZER[:2],
    r"Second vs\. Client (?P<statistic>Average|p\d{1,2}) Batch Latency",
    r"(?:Concurrency: <concurrency>|Request Rate: <rate>), (?:throughput: )?<samples_per_s> "
    r"infer/sec, latency <time>",
)
_LAYOUTS = (
    _Summary("onnxruntime_perf_test", "inference time cost", _PERF_TEST, ("mean", "qps", "p99.9")),
    _Summary(
        "Polygraphy", r"\| (?:Activating and|Completed \d+ iter)", _POLYGRAPHY, shared_lines=1
    ),
    _Summary("perf_analyzer", "Request (?:concurrency|Rate): ", _PERF_ANALYZER, ("mean", "p99"), 2),
    _Summary("perf_analyzer", "Second vs. Client ", _PERF_ANALYZER_LAST, (), 3, repeats=True),
)


def read_tool_output(file: TextFile, *, alone: bool) -> Explanation:
    """Read the summaries in a file. `alone` means that nothing else was found in it."""
    layouts = [layout for layout in _LAYOUTS if re.search(layout.marker, file.text)]
    printed = [(end, tool, run) for tool in layouts for end, run in _printed_runs(tool, file.text)]
    started = [(layout, run) for _, layout, run in printed if "started" in run]
    counted = {(*map(run.get, _SAME_RUN),) for *_, run in printed if "queries" in run}
    runs = []
    for _, layout, figures in sorted(printed, key=itemgetter(0)):
        is_new = layout.repeats and (*map(figures.get, _SAME_RUN),) not in counted
        if (run := _to_run(layout.tool, figures)).latency_ms and (run.queries or is_new):
            runs.append(run)
    if alone and started and not runs:
        raise InputError(
            f"{file.name} is a log of {started[0][0].tool} without a complete summary. Look in it "
            "for an error, or save the whole log again without wrapped lines."
        )
    found = Explanation(runs=runs)
    if any(list(run)[-1] not in layout.ends for layout, run in started):
        found.findings.append(damage.truncated(file.name, f"{len(runs)} of {len(started)} runs"))
    for run, name in zip(runs, run_names(file.name, len(runs)), strict=True):
        run.source = name
    return found


def _printed_runs(layout: _Summary, text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each run's end and figures. A run ends at an earlier line or a repeated figure."""
    lines = (line.replace("<time>", "<time> ?(?P<unit>[mu]?s)") for line in layout.lines)
    patterns = (re.sub(r"(?<!P)<\w+>", lambda m: f"(?P{m[0]}{_COMPLETE_NUMBER})", x) for x in lines)
    matches = [(m, line) for line, regex in enumerate(patterns) for m in re.finditer(regex, text)]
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
