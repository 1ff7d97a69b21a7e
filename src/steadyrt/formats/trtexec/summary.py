"""Reads trtexec's summary: from a log of any version, or from TensorRT Engine Explorer's copy."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import Annotated, Any

from msgspec import Meta, Struct

from steadyrt.formats.files import valid_unicode
from steadyrt.formats.json_text import as_type, parse_json
from steadyrt.formats.numbers import MAX_MS, NUMBER, WHOLE
from steadyrt.formats.text_file import TextFile
from steadyrt.formats.trtexec.setup import read_setup
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import Averages, Figures, FileRun, Stated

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
_COUNTS = (
    rf"Warmup completed (?P<warmup_queries>{WHOLE}) queries over (?P<warmup_ms>{NUMBER}) ms",
    rf"Timing trace has (?P<queries>{WHOLE}) queries over (?P<total_host_walltime_s>{NUMBER}) s",
    rf"Timing trace of (?P<queries>{WHOLE}) iterations",
    rf"Throughput: +(?P<throughput_qps>{NUMBER}) qps",
    rf"Total Host Walltime: +(?P<total_host_walltime_s>{NUMBER}) s",
    rf"(?:Total GPU Compute Time|total compute time): +(?P<total_compute_s>{NUMBER}) s",
)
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
_Amount = Annotated[float, Meta(ge=0, le=MAX_MS)]
_TREX_TOTALS = {
    "Throughput": "throughput_qps",
    "Total Host Walltime": "total_host_walltime_s",
    "Total GPU Compute Time": "total_compute_s",
}


def read_summary(texts: Iterable[str]) -> Figures:
    figures, block, counts = Figures(), None, list(map(re.compile, _COUNTS))
    # By metric, and then by the statistic's name or the percentile's number.
    printed: dict[str, dict[str, str]] = defaultdict(dict)
    for text in texts:
        label, _, rest = text.partition(":")
        if metric := METRICS.get(label.lower()):
            block = None if rest.strip() else metric
            for name, percent, value in _IN_LINE.findall("".join(rest.split())):
                printed[metric][name or percent] = value
        elif block and (found := _IN_BLOCK.match(text)):
            if statistic := found[3] if found[1] == "percentile" else found[1]:
                printed[block][statistic] = found[2]
                if found[4]:
                    printed["end_to_end_ms"][statistic] = found[4]
        elif block and (found := _BLOCK_TOTAL.match(text)):
            if total := _BLOCK_TOTALS.get((block, found[1])):
                setattr(figures, total, float(found[2]))
        elif found := next(filter(None, (pattern.match(text) for pattern in counts)), None):
            for name, value in found.groupdict().items():
                setattr(figures, name, int(value) if name.endswith("queries") else float(value))
    for metric, values in printed.items():
        named = {k if k.isalpha() else f"p{float(k):g}": float(ms) for k, ms in values.items()}
        setattr(figures, metric, Stated.of(named))
    return figures


def find_cut_line(texts: list[str]) -> str | None:
    """Return a line of figures that has lost its end, if there is one."""
    statistics = [text for text in texts if METRICS.get(text.partition(": min")[0].lower())]
    most = max((text.count("ms") for text in statistics), default=0)
    cut = [text for text in statistics if text.count("ms") < max(most, 3) and ":" in text]
    return next(chain(cut, filter(_CUT.match, texts)), None)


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


class _TrexMetadata(Struct):
    performance_summary: dict[str, _Amount | list[_Amount]]
    inference_options: dict[str, Any] = {}
    device_information: dict[str, Any] = {}


def read_trex_metadata(file: TextFile) -> Explanation:
    """Read the *.profile.metadata.json that TensorRT Engine Explorer saves."""
    saved = as_type(
        parse_json(file), _TrexMetadata, file.name, "a TensorRT Engine Explorer summary"
    )
    options = saved.inference_options | saved.device_information
    texts = [valid_unicode(f"{label}: {value}") for label, value in options.items()]
    run = FileRun(source=file.name, formats=["log"], setup=read_setup(texts, None, None))
    for label, value in saved.performance_summary.items():
        if isinstance(value, list) and (metric := METRICS.get(label.lower())):
            # The percentiles have lost their labels. These are trtexec's defaults.
            percentiles = {5: ["p99"], 7: ["p90", "p95", "p99"]}.get(len(value), [])
            names = ["min", "max", "mean", "median", *percentiles]
            setattr(run, metric, Stated.of(dict(zip(names, value, strict=False))))
        elif isinstance(value, float) and label in _TREX_TOTALS:
            setattr(run, _TREX_TOTALS[label], value)
    if run.throughput_qps and run.total_host_walltime_s:
        run.queries = round(run.throughput_qps * run.total_host_walltime_s)
    return Explanation(runs=[run])
