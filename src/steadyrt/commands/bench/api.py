"""The options of `steadyrt bench`."""

from typing import Annotated, Literal

from steadyrt.interface.config import (
    MODEL,
    TELEMETRY,
    ExportTrace,
    SaveEngine,
    SaveTimingCache,
    TimedConfig,
    stop_flag,
)
from steadyrt.interface.values import Count, ModelName, Precision, Rate, Seconds
from steadyrt.records.flag import Flag


class BenchConfig(TimedConfig, frozen=True, kw_only=True):
    """The options of `steadyrt.bench`.

    Runs are added until the 95% intervals are within `precision` ("1%" or 0.01), or `max_time`
    seconds have passed. Each keyword is the flag with that name, as in `cuda_graph=True`.

    Raises `InputError` for a bad request, `RunError` when a build or run fails, and `Interrupted`
    on Ctrl-C. The last two carry the finished runs in `record`, which `output` gets too.
    """

    example = "resnet50.onnx --shapes input:8x3x224x224 --fp16 --cuda-graph"
    common = (
        "backend shapes inputs fp16 cuda_graph threads lock precision max_time json output html"
    )

    model: Annotated[ModelName, MODEL]
    precision: Annotated[
        Precision | None, stop_flag("Stop when the interval is this narrow. Default: 1%.")
    ] = None
    max_time: Annotated[Seconds | None, stop_flag("The time for all runs. Default: 30.")] = None
    runs: Annotated[Count | None, stop_flag("Make exactly this many runs.")] = None
    run_time: Annotated[Seconds | None, stop_flag("The length of each run.")] = None
    rate: Annotated[
        Rate | None, Flag("Queries arrive at this rate, and latency includes their wait.")
    ] = None
    arrivals: Annotated[
        Literal["fixed", "poisson"], Flag("The gaps between queries at --rate. Default: fixed.")
    ] = "fixed"
    telemetry: Annotated[bool, TELEMETRY] = True
    export_trace: ExportTrace = None
    save_engine: SaveEngine = None
    save_timing_cache: SaveTimingCache = None
