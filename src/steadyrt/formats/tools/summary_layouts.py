"""The lines in which each tool prints its summary, in the order in which it prints them.

`<name>` is a number. `<time>` is the number and unit of the latency's `statistic`.
"""

from typing import NamedTuple


class Layout(NamedTuple):
    tool: str
    marker: str
    lines: tuple[str, ...]
    ends: tuple[str, ...] = ("mean",)  # The figures with which a whole summary can end.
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
LAYOUTS = (
    Layout("onnxruntime_perf_test", "inference time cost", _PERF_TEST, ("mean", "qps", "p99.9")),
    Layout("Polygraphy", r"\| (?:Activating and|Completed \d+ iter)", _POLYGRAPHY, shared_lines=1),
    Layout("perf_analyzer", "Request (?:concurrency|Rate): ", _PERF_ANALYZER, ("mean", "p99"), 2),
    Layout("perf_analyzer", "Second vs. Client ", _PERF_ANALYZER_LAST, (), 3, repeats=True),
)
