"""`steadyrt compare`."""

import os
import re
from typing import Annotated, Any

from typer import Argument, Option

import steadyrt
from steadyrt.cli.model_flags import given, parse_flags, with_model_flags
from steadyrt.cli.shared import (
    Bisect,
    Column,
    Count,
    Debug,
    Decimal,
    Json,
    MaxMib,
    Metric,
    Number,
    Output,
    Pattern,
    RunTime,
    Telemetry,
    Text,
    Timeout,
    Unit,
    exit_codes,
    exit_unless_passed,
    gate,
    show,
    stop,
)
from steadyrt.errors import InputError


@with_model_flags
def compare(
    sides: Annotated[
        list[str],
        Argument(
            metavar="A B",
            help="Each a model, a record, or a folder with a timing file a run. Give a model flags "
            'of its own within quotes: "model.onnx --fp16".',
        ),
    ],
    margin: Annotated[
        Text, Option(metavar="PERCENT", help="Differences within this are equivalent. Default: 1%.")
    ] = None,
    fail_if_slower: Annotated[
        Text,
        gate(
            metavar="PERCENT",
            help="Exit 1 if a side is slower than A by more than this, and 4 if that is undecided.",
        ),
    ] = None,
    bisect: Bisect = False,
    allow: Annotated[
        list[str] | None,
        gate(metavar="NAME,...", help="Give a verdict in spite of these. The output names them."),
    ] = None,
    drift: Annotated[
        Text,
        Option(
            metavar="PERCENT",
            help="How much the machine's speed may have changed between sides that were measured "
            "one after the other. Default: 3%, or the sd of the runs if that is more.",
        ),
    ] = None,
    build_sd: Annotated[
        Text,
        Option(
            metavar="PERCENT",
            help="How much rebuilds differ, for a side with one autotuned build. With 0, the "
            "verdict is about that build.",
        ),
    ] = None,
    metric: Metric = None,
    interleave: Annotated[bool, Option(help="Keep the sides loaded, taking short turns.")] = True,
    telemetry: Telemetry = True,
    as_json: Json = False,
    output: Output = None,
    timeout: Timeout = None,
    debug: Debug = False,
    precision: Annotated[
        Text, stop(metavar="PERCENT", help="The interval to reach. Default: half the margin.")
    ] = None,
    max_time: Annotated[
        Number,
        stop(metavar="SECONDS", help="The time for all runs, after the builds. Default: 30."),
    ] = None,
    builds: Annotated[
        Count,
        stop(metavar="N", help="Builds of each side. Default: 5 if the builder autotunes, else 1."),
    ] = None,
    runs: Annotated[Count, stop(metavar="N", help="Make exactly this many runs a build.")] = None,
    run_time: RunTime = None,
    column: Column = None,
    pattern: Pattern = None,
    unit: Unit = None,
    decimal: Decimal = None,
    max_mib: MaxMib = None,
    **flags: Any,
) -> None:
    """Say whether B is faster than A, slower or equivalent, from interleaved fresh processes."""
    with exit_codes(debug, as_json, bisect=bisect and fail_if_slower is not None):
        if bisect and fail_if_slower is None:
            raise InputError("--bisect needs --fail-if-slower, or every commit would be good.")
        record = steadyrt.compare(
            *map(_side, sides),
            margin=margin,
            fail_if_slower=fail_if_slower,
            allow=allow,
            drift=drift,
            build_sd=build_sd,
            metric=metric,
            precision=precision,
            max_time=max_time,
            builds=builds,
            runs=runs,
            run_time=run_time,
            interleave=interleave,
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
    if record.gate:
        exit_unless_passed(record.gate.passed, bisect)
    elif not all(contrast.comparable for contrast in record.contrasts):
        exit_unless_passed(None, bisect)


def _side(text: str) -> str | dict[str, Any]:
    model, *flags = re.split(r"\s+(?=--)", text, maxsplit=1)
    if not flags or os.path.lexists(text):
        return text
    return {"model": model, "name": text, **parse_flags(flags[0])}
