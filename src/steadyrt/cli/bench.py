"""`steadyrt bench`."""

from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

import steadyrt
from steadyrt.cli.model_flags import MODEL_HELP, given, trt, with_model_flags
from steadyrt.cli.shared import (
    Count,
    Debug,
    ExportTrace,
    Json,
    Number,
    Output,
    Telemetry,
    Text,
    Timeout,
    exit_codes,
    show,
    stop,
)

paced = partial(Option, rich_help_panel="The application's pace")


@with_model_flags
def bench(
    model: Annotated[str, Argument(help=MODEL_HELP)],
    telemetry: Telemetry = True,
    as_json: Json = False,
    output: Output = None,
    timeout: Timeout = None,
    debug: Debug = False,
    precision: Annotated[
        Text, stop(metavar="PERCENT", help="The interval to reach. Default: 1%.")
    ] = None,
    max_time: Annotated[
        Number, stop(metavar="SECONDS", help="The time for all runs, after the build. Default: 30.")
    ] = None,
    runs: Annotated[Count, stop(metavar="N", help="Make exactly this many runs instead.")] = None,
    run_time: Annotated[Number, stop(metavar="SECONDS", help="Fix each run's length.")] = None,
    rate: Annotated[
        Number,
        paced(metavar="QPS", help="Queries fall due at this rate; latency counts from then."),
    ] = None,
    arrivals: Annotated[Text, paced(metavar="KIND", help="fixed (default) or poisson.")] = None,
    export_trace: ExportTrace = None,
    save_timing_cache: Annotated[str | None, trt(metavar="FILE", help="Write the cache.")] = None,
    save_engine: Annotated[str | None, trt(metavar="FILE", help="Write the engine.")] = None,
    **flags: Any,
) -> None:
    """Measure latency and throughput, with intervals, over several fresh processes."""
    with exit_codes(debug, as_json):
        record = steadyrt.bench(
            model,
            precision=precision,
            max_time=max_time,
            runs=runs,
            run_time=run_time,
            rate=rate,
            arrivals=arrivals,
            export_trace=export_trace,
            timeout=timeout,
            telemetry=telemetry,
            output=output,
            save_engine=save_engine,
            save_timing_cache=save_timing_cache,
            progress=True,
            **given(flags),
        )
        show(record, as_json)
