"""`steadyrt determinism`."""

from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

import steadyrt
from steadyrt.cli.model_flags import MODEL_HELP, Devices, Scheduler, given, with_model_flags
from steadyrt.cli.shared import (
    Atol,
    Bisect,
    Count,
    Debug,
    Json,
    NoReference,
    Output,
    Reference,
    Rtol,
    Text,
    Timeout,
    Ulp,
    exit_codes,
    exit_unless_passed,
    gate,
    reference_keyword,
    show,
)

Names = list[str] | None
tries = partial(Option, rich_help_panel="What to try")


@with_model_flags
def determinism(
    model: Annotated[str, Argument(help=MODEL_HELP)],
    save_fingerprint: Annotated[
        Text, Option(metavar="FILE", help="Write what another machine needs to compare itself.")
    ] = None,
    against: Annotated[Text, Option(metavar="FILE", help="Compare with that fingerprint.")] = None,
    as_json: Json = False,
    output: Output = None,
    timeout: Timeout = None,
    debug: Debug = False,
    levels: Annotated[
        Names,
        tries(
            metavar="LEVEL,...",
            help="Of call, process, concurrency, threads, batch_neighbours, batch_position, "
            "batch_size, build and machine. Default: all.",
        ),
    ] = None,
    samples: Annotated[Count, tries(metavar="N", help="Inputs. Default: 4, or all files.")] = None,
    calls: Annotated[Count, tries(metavar="N", help="Default: 200, or 5 s of them.")] = None,
    runs: Annotated[Count, tries(metavar="N", help="Processes. Default: 6.")] = None,
    builds: Annotated[Count, tries(metavar="N", help="Default: 4.")] = None,
    concurrency: Annotated[Count, tries(metavar="N", help="Queries at once. Default: 4.")] = None,
    batch_axis: Annotated[
        Count, tries(metavar="N", help="Default: the one named batch, or else 0.")
    ] = None,
    batch_sizes: Annotated[Text, tries(metavar="N,...", help="Default: 1 and half.")] = None,
    locate: Annotated[bool, tries(help="Find the first layer that differs.")] = True,
    remedies: Annotated[bool, tries(help="Try the backend's settings on what differs.")] = True,
    require: Annotated[
        Names, gate(metavar="LEVEL,...", help="Exit 0 only if these hold. Also all, or reference.")
    ] = None,
    bisect: Bisect = False,
    reference: Reference = None,
    no_reference: NoReference = False,
    atol: Atol = None,
    rtol: Rtol = None,
    ulp: Ulp = None,
    devices: Devices = None,
    scheduler: Scheduler = None,
    **flags: Any,
) -> None:
    """Say whether the outputs are bit-exact, at which level they stop being so, and where."""
    with exit_codes(debug, as_json, bisect=bisect):
        record = steadyrt.determinism(
            model,
            levels=levels,
            require=require,
            atol=atol,
            rtol=rtol,
            ulp=ulp,
            samples=samples,
            calls=calls,
            runs=runs,
            builds=builds,
            concurrency=concurrency,
            batch_axis=batch_axis,
            batch_sizes=batch_sizes,
            reference=reference_keyword(reference, no_reference),
            locate=locate,
            remedies=remedies,
            save_fingerprint=save_fingerprint,
            against=against,
            devices=devices,
            scheduler=scheduler,
            timeout=timeout,
            output=output,
            progress=True,
            **given(flags),
        )
        show(record, as_json)
    if record.gate:
        exit_unless_passed(record.gate.passed, bisect)
