"""The lines in which each tool prints its summary, in the order in which it prints them.

`<name>` is a number. `<time>` is the number and unit of the latency's `statistic`.
"""

from typing import NamedTuple


class Layout(NamedTuple):
    tool: str
    marker: str
    """A pattern that only this tool's logs hold."""
    lines: tuple[str, ...]
    ends: tuple[str, ...] = ("mean",)
    """The figures with which a whole summary can end."""
    shared_lines: int = 0
    """How many of the first lines are printed once for several runs."""
    repeats: bool = False
    """It lists again, without their counts, the runs that the layout before it may have given."""


_PERF_TEST = (
    r"onnxruntime_perf_test\S* (?P<command>[^\n]*?(?<!\S)(?P<model>\S+\.(?:onnx|ort))\b[^\n]*)",
    r"Setting intra_op_num_threads to <threads>",
    r"(?P<started>Session creation time cost)",
    r"Total inference requests: ?<queries>",
    r"(?P<statistic>Average) inference time cost(?: total)?: ?<time>",
    r"Number of inferences per second: ?<qps>",
    r"(?P<statistic>Min|Max|P\d{2,3}) Latency(?::| is) ?<time>",
)
_POLYGRAPHY = (
    r"RUNNING \| Command: \S+ run (?P<model>[^\s-]\S*)",
    r"\| (?P<started>Activating) and starting inference",
    r"(?<![\w-])(?P<runner>[\w-]{1,99}?)(?:-N\d+-[\d/:-]+)? *\| Completed <queries> "
    r"iteration\(s\) in \S+ ms \| (?P<statistic>Average) inference time: <time>",
)
_PERF_ANALYZER = (
    r"perf_(?:analyzer|client) (?:[^\n]*? )?-m +(?P<model>\S+)",
    r"Measurement Settings \*\*\*(?:\s[^\n]*Batch size: <batch>)?",
    r"(?P<started>Request) (?:concurrency: <concurrency>|Rate: <rate> inference requests)",
    r"Client:[^\n]*\n[^\n]*Request count: <queries>",
    r"(?<!Response )Throughput: <samples_per_s> infer/sec",
    r"(?<!sec\. )(?P<statistic>Avg|p\d{1,2}) latency: <time>ec",
)
_PERF_ANALYZER_LAST = (
    *_PERF_ANALYZER[:2],
    r"Second vs\. Client (?P<statistic>Average|p\d{1,2}) Batch Latency",
    r"(?:Concurrency: <concurrency>|Request Rate: <rate>), (?:throughput: )?<samples_per_s> "
    r"infer/sec, latency <time>",
)
_BENCHMARK_APP = (
    r"(?P<started>\[Step 1/11\])",
    r"(?:Model|Network) batch size: <batch>",
    r"Count: +<queries> iterations",
    r"(?P<statistic>Latency|Median|Average|AVG|Min|MIN|Max|MAX|\d\d(?= p))(?: percentile)?:"
    r"[ \t]+<time>",
    r"Latency for each data shape group:(?s:.{0,9999}?)(?=Throughput:)",
    r"Throughput: +<samples_per_s> FPS",
)

LAYOUTS = (
    Layout("onnxruntime_perf_test", "inference time cost", _PERF_TEST, ("mean", "qps", "p999")),
    Layout("Polygraphy", r"\| (?:Activating and|Completed \d+ iter)", _POLYGRAPHY, shared_lines=1),
    Layout("perf_analyzer", "Request (?:concurrency|Rate): ", _PERF_ANALYZER, ("mean", "p99"), 2),
    Layout("perf_analyzer", "Second vs. Client ", _PERF_ANALYZER_LAST, (), 3, repeats=True),
    Layout("OpenVINO benchmark_app", r"\[Step 11?/11\] [PD]", _BENCHMARK_APP, ("samples_per_s",)),
)
