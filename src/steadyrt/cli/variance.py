"""`steadyrt variance`."""

from typing import Annotated, Any

from typer import Argument, Option

import steadyrt
from steadyrt.cli.model_flags import MODEL_HELP, Devices, Scheduler, given, with_model_flags
from steadyrt.cli.shared import (
    Column,
    Count,
    Debug,
    Decimal,
    Json,
    MaxMib,
    Metric,
    Output,
    Pattern,
    RunTime,
    Telemetry,
    Text,
    Timeout,
    Unit,
    exit_codes,
    show,
)


@with_model_flags
def variance(
    model: Annotated[Text, Argument(help=MODEL_HELP)] = None,
    from_: Annotated[
        str | None,
        Option("--from", metavar="DIR", help="Read a folder a build, with a timing file a run."),
    ] = None,
    builds: Annotated[Count, Option(metavar="N", help="Independent builds. Default: 8.")] = None,
    runs: Annotated[Count, Option(metavar="N", help="Processes a build. Default: 3.")] = None,
    run_time: RunTime = None,
    metric: Metric = None,
    precision: Annotated[
        Text, Option(metavar="PERCENT", help="The precision to plan for. Default: 1%.")
    ] = None,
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
    devices: Devices = None,
    scheduler: Scheduler = None,
    **flags: Any,
) -> None:
    """Rebuild a model, and split its variation into build, process and query."""
    with exit_codes(debug, as_json):
        record = steadyrt.variance(
            model,
            from_=from_,
            builds=builds,
            runs=runs,
            run_time=run_time,
            metric=metric,
            precision=precision,
            devices=devices,
            scheduler=scheduler,
            timeout=timeout,
            telemetry=telemetry,
            column=column,
            pattern=pattern,
            unit=unit,
            decimal=decimal,
            max_mib=max_mib,
            output=output,
            progress=True,
            **given(flags),
        )
        show(record, as_json)
