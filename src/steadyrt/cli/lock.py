"""`steadyrt lock`."""

from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

import steadyrt
from steadyrt.cli.model_flags import MODEL_HELP, Devices, Scheduler, given, with_model_flags
from steadyrt.cli.shared import (
    Atol,
    Count,
    Debug,
    Json,
    Metric,
    NoReference,
    Number,
    Output,
    Reference,
    Rtol,
    RunTime,
    Text,
    Timeout,
    Ulp,
    exit_codes,
    reference_keyword,
    show,
)

search = partial(Option, rich_help_panel="The search")


@with_model_flags
def lock(
    model: Annotated[str, Argument(help=MODEL_HELP)],
    lock: Annotated[str, Option(metavar="FILE", help="The lock to write, or to add a device to.")],
    replace: Annotated[
        bool, Option("--replace", help="Overwrite a build for another model, options or inputs.")
    ] = False,
    metric: Metric = None,
    run_time: RunTime = None,
    as_json: Json = False,
    output: Output = None,
    timeout: Timeout = None,
    debug: Debug = False,
    builds: Annotated[
        Count, search(metavar="N", help="For each set of options. Default: 8, or 3 in a grid.")
    ] = None,
    grid: Annotated[
        list[str] | None,
        search(metavar="NAME=A,B", help="Also try these values, as in fp16=on,off. Repeatable."),
    ] = None,
    margin: Annotated[
        Text, search(metavar="PERCENT", help="This close to the best will do. Default: 0.5%.")
    ] = None,
    max_time: Annotated[
        Number, search(metavar="SECONDS", help="For the race. Default: 300.")
    ] = None,
    runs: Annotated[
        Count, search(metavar="N", help="Fresh runs of the winner. Default: 6.")
    ] = None,
    reference: Reference = None,
    no_reference: NoReference = False,
    atol: Atol = None,
    rtol: Rtol = None,
    ulp: Ulp = None,
    min_cosine: Annotated[
        Number, search(metavar="X", help="Accept outputs with this cosine similarity, as in 0.99.")
    ] = None,
    devices: Devices = None,
    scheduler: Scheduler = None,
    **flags: Any,
) -> None:
    """Find the fastest accurate build, and write a lock that makes it again."""
    with exit_codes(debug, as_json):
        record = steadyrt.lock(
            model,
            lock=lock,
            builds=builds,
            grid=grid,
            reference=reference_keyword(reference, no_reference),
            atol=atol,
            rtol=rtol,
            ulp=ulp,
            min_cosine=min_cosine,
            metric=metric,
            margin=margin,
            max_time=max_time,
            runs=runs,
            run_time=run_time,
            replace=replace,
            devices=devices,
            scheduler=scheduler,
            timeout=timeout,
            output=output,
            progress=True,
            **given(flags),
        )
        show(record, as_json)
