"""The copy of trtexec's summary that TensorRT Engine Explorer saves as *.profile.metadata.json."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from steadyrt.formats.files import clean
from steadyrt.formats.json_text import as_type, parse_json
from steadyrt.formats.numbers import MAX_MS
from steadyrt.formats.text_file import TextFile
from steadyrt.formats.trtexec.setup import read_setup
from steadyrt.formats.trtexec.summary import METRICS
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import FileRun, Stated

Amount = Annotated[float, Meta(ge=0, le=MAX_MS)]
_TOTALS = {
    "Throughput": "throughput_qps",
    "Total Host Walltime": "total_host_walltime_s",
    "Total GPU Compute Time": "total_compute_s",
}


class _Metadata(Struct):
    performance_summary: dict[str, Amount | list[Amount]]
    inference_options: dict[str, Any] = {}
    device_information: dict[str, Any] = {}


def read_trex_metadata(file: TextFile) -> Explanation:
    saved = as_type(parse_json(file), _Metadata, file.name, "a TensorRT Engine Explorer summary")
    options = saved.inference_options | saved.device_information
    texts = [clean(f"{label}: {value}") for label, value in options.items()]
    run = FileRun(source=file.name, formats=["log"], setup=read_setup(texts, None, None))
    for label, value in saved.performance_summary.items():
        if isinstance(value, list) and (metric := METRICS.get(label.lower())):
            # The percentiles have lost their labels. These are trtexec's defaults.
            percentiles = {5: ["p99"], 7: ["p90", "p95", "p99"]}.get(len(value), [])
            names = ["min", "max", "mean", "median", *percentiles]
            setattr(
                run, metric, Stated(other_percentiles={}, **dict(zip(names, value, strict=False)))
            )
        elif isinstance(value, float) and label in _TOTALS:
            setattr(run, _TOTALS[label], value)
    if run.throughput_qps and run.total_host_walltime_s:
        run.queries = round(run.throughput_qps * run.total_host_walltime_s)
    return Explanation(runs=[run])
