"""`steadyrt warmup`."""

from typing import Annotated, Any

from typer import Argument, Option

import steadyrt
from steadyrt.cli.model_flags import given, with_model_flags
from steadyrt.cli.shared import (
    Column,
    Count,
    Debug,
    Decimal,
    ExportTrace,
    Json,
    MaxMib,
    Number,
    Output,
    Pattern,
    Telemetry,
    Text,
    Timeout,
    Unit,
    exit_codes,
    exit_if_unread,
    show,
)
from steadyrt.errors import InputError


@with_model_flags
def warmup(
    paths: Annotated[
        list[str] | None,
        Argument(metavar="MODEL | --from PATH", help="A model as for bench, or files to read."),
    ] = None,
    from_files: Annotated[
        bool, Option("--from", help="Read timing files, in run order, and logs of clocks.")
    ] = False,
    runs: Annotated[Count, Option(metavar="N", help="Whole runs to make. Default: 6.")] = None,
    run_time: Annotated[Number, Option(metavar="SECONDS", help="Of each. Default: 2.")] = None,
    rest: Annotated[
        Number, Option(metavar="SECONDS", help="Idle time before the first. Default: 5.")
    ] = None,
    idle: Annotated[bool, Option(help="Sweep pauses, and itemise the gap to trtexec.")] = True,
    pauses: Annotated[
        Text, Option(metavar="MS,MS", help="To sweep. Default: 1,3,10,30,100,300,1000.")
    ] = None,
    rate: Annotated[
        Number, Option(metavar="QPS", help="The application's, for the gap. Default: 30.")
    ] = None,
    export_trace: ExportTrace = None,
    telemetry: Telemetry = True,
    as_json: Json = False,
    output: Output = None,
    timeout: Timeout = None,
    debug: Debug = False,
    column: Column = None,
    pattern: Pattern = None,
    unit: Unit = None,
    decimal: Decimal = None,
    max_mib: MaxMib = None,
    **flags: Any,
) -> None:
    """Show how the time changes within a run, across runs and after pauses, and why."""
    with exit_codes(debug, as_json):
        if not from_files and len(paths or ()) > 1:
            raise InputError("warmup runs one model. To read files, pass --from before them.")
        record = steadyrt.warmup(
            paths[0] if paths and not from_files else None,
            from_=(paths or []) if from_files else None,
            runs=runs,
            run_time=run_time,
            rest=rest,
            pauses=pauses,
            rate=rate,
            idle=idle,
            timeout=timeout,
            telemetry=telemetry,
            column=column,
            pattern=pattern,
            unit=unit,
            decimal=decimal,
            max_mib=max_mib,
            output=output,
            export_trace=export_trace,
            progress=True,
            **given(flags),
        )
        show(record, as_json)
    exit_if_unread(record.findings, paths or [])
