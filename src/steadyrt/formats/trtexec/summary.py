"""The figures that trtexec prints, in each of the forms that it has had."""

import re
from collections.abc import Iterable
from itertools import chain

from steadyrt.formats.numbers import NUMBER, WHOLE
from steadyrt.records.file_run import Averages, Figures, Stated

METRICS = {
    "latency": "latency_ms",
    "host latency": "latency_ms",
    "end-to-end host latency": "end_to_end_ms",
    "enqueue time": "enqueue_ms",
    "h2d latency": "h2d_ms",
    "gpu compute time": "compute_ms",
    "gpu compute": "compute_ms",
    "d2h latency": "d2h_ms",
}
# Every value is matched with its unit, so that a line that was cut gives no wrong number.
_COUNTS = [
    re.compile(pattern)
    for pattern in (
        rf"Warmup completed (?P<warmup_queries>{WHOLE}) queries over (?P<warmup_ms>{NUMBER}) ms",
        rf"Timing trace has (?P<queries>{WHOLE}) queries "
        rf"over (?P<total_host_walltime_s>{NUMBER}) s",
        rf"Timing trace of (?P<queries>{WHOLE}) iterations",
        rf"Throughput: +(?P<throughput_qps>{NUMBER}) qps",
        rf"Total Host Walltime: +(?P<total_host_walltime_s>{NUMBER}) s",
        rf"(?:Total GPU Compute Time|total compute time): +(?P<total_compute_s>{NUMBER}) s",
    )
]
_IN_LINE = re.compile(rf"\b(?:(min|max|mean|median)|percentile\(({NUMBER})%\))=({NUMBER})ms")
_IN_BLOCK = re.compile(
    rf"(min|max|mean|median|percentile): +({NUMBER}) ms(?: (?:at |\()({NUMBER})%\)?)?"
    rf"(?: \(end to end ({NUMBER}) ms)?"
)
_BLOCK_TOTAL = re.compile(rf"(throughput|walltime): +({NUMBER}) (?:qps|s)")
_BLOCK_TOTALS = {
    ("latency_ms", "throughput"): "throughput_qps",
    ("latency_ms", "walltime"): "total_host_walltime_s",
    ("compute_ms", "walltime"): "total_compute_s",
}
_CUT = re.compile(
    r"(Average o(ver|n) \d|Timing trace has|Throughput: +\d|Total (Host Wall|GPU Compute T)\w+: +\d"
    r"|[\w -]+: min =)(?!.*(\d ?(m?s|qps)|\)\.?)$)|Layer\((?!.*->)"
)
_AVERAGE = re.compile(
    rf"(?:GPU compute time a|A)verage o(?:ver|n) ({WHOLE}) runs (?:is|- GPU latency:) ({NUMBER}) ms"
    rf"(?: (?:\(host walltime is|\(latency average|- Host latency:) ({NUMBER}) ms)?"
)


def read_summary(texts: Iterable[str]) -> Figures:
    figures, block = Figures(), None
    for text in texts:
        label, _, rest = text.partition(":")
        if metric := METRICS.get(label.lower()):
            block = None if rest.strip() else metric
            for name, percent, value in _IN_LINE.findall("".join(rest.split())):
                _state(figures, metric, name or percent, value)
        elif block and (found := _IN_BLOCK.match(text)):
            if statistic := found[3] if found[1] == "percentile" else found[1]:
                _state(figures, block, statistic, found[2])
                _state(figures, "end_to_end_ms", statistic, found[4])
        elif block and (found := _BLOCK_TOTAL.match(text)):
            if total := _BLOCK_TOTALS.get((block, found[1])):
                setattr(figures, total, float(found[2]))
        elif found := next(filter(None, (pattern.match(text) for pattern in _COUNTS)), None):
            for name, value in found.groupdict().items():
                setattr(figures, name, int(value) if name.endswith("queries") else float(value))
    return figures


def find_cut_line(texts: list[str]) -> str | None:
    """A line of figures that lacks its end."""
    statistics = [text for text in texts if METRICS.get(text.partition(": min")[0].lower())]
    most = max((text.count("ms") for text in statistics), default=0)
    cut = [text for text in statistics if text.count("ms") < max(most, 3) and ":" in text]
    return next(chain(cut, filter(_CUT.match, texts)), None)


def _state(figures: Figures, metric: str, statistic: str, value: str | None) -> None:
    """`statistic` is a name, or the number of a percentile."""
    if value is None:
        return
    stated = getattr(figures, metric) or Stated()
    setattr(figures, metric, stated)
    name = statistic if statistic.isalpha() else f"p{float(statistic):g}"
    if name in Stated.__struct_fields__:
        setattr(stated, name, float(value))
    else:
        stated.other_percentiles[name] = float(value)


def read_averages(texts: list[str]) -> Averages | None:
    found = [match for text in texts if (match := _AVERAGE.match(text))]
    if not found:
        return None
    return Averages(
        size=int(found[0][1]),
        compute_ms=[float(match[2]) for match in found],
        latency_ms=[float(match[3]) for match in found] if all(m[3] for m in found) else None,
        complete=not any(text.startswith("... Omitting") for text in texts),
    )
