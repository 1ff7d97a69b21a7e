"""`steadyrt profile`."""

from typing import Annotated, Any

from typer import Argument, Option

import steadyrt
from steadyrt.cli.model_flags import MODEL_HELP, given, with_model_flags
from steadyrt.cli.shared import (
    Count,
    Debug,
    ExportTrace,
    Json,
    Number,
    Output,
    Telemetry,
    Timeout,
    exit_codes,
    show,
)


@with_model_flags
def profile(
    model: Annotated[str, Argument(help=MODEL_HELP)],
    at: Annotated[
        list[str] | None,
        Option(metavar="SPEC", help="Shapes to profile at. Repeatable. Default: min, opt and max."),
    ] = None,
    runs: Annotated[Count, Option(metavar="N", help="Processes. Default: 5.")] = None,
    run_time: Annotated[
        Number, Option(metavar="SECONDS", help="At each shape, with and without. Default: 0.5.")
    ] = None,
    export_profile: Annotated[
        str | None,
        Option(metavar="FILE", help="As trtexec's. With several shapes: NAME.1.json and so on."),
    ] = None,
    export_trace: ExportTrace = None,
    telemetry: Telemetry = True,
    as_json: Json = False,
    output: Output = None,
    timeout: Timeout = None,
    debug: Debug = False,
    **flags: Any,
) -> None:
    """Time each layer, with intervals, at one set of shapes or several."""
    with exit_codes(debug, as_json):
        record = steadyrt.profile(
            model,
            at=at,
            runs=runs,
            run_time=run_time,
            timeout=timeout,
            telemetry=telemetry,
            output=output,
            export_profile=export_profile,
            export_trace=export_trace,
            progress=True,
            **given(flags),
        )
        show(record, as_json)
