"""`steadyrt explain`."""

import sys
from typing import Annotated

from typer import Argument, Option

import steadyrt
from steadyrt.cli.shared import (
    Column,
    Debug,
    Decimal,
    Json,
    MaxMib,
    Output,
    Pattern,
    Unit,
    exit_codes,
    exit_if_unread,
    show,
)


def explain(
    paths: Annotated[
        list[str] | None, Argument(help="Files or folders, or - for stdin.", show_default=False)
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME,...", help="Define these metrics or fields, or all.")
    ] = None,
    warmup_ms: Annotated[
        float | None,
        Option(metavar="MS", help="trtexec's --warmUp, for times without their log. Default: 200."),
    ] = None,
    column: Column = None,
    pattern: Pattern = None,
    unit: Unit = None,
    decimal: Decimal = None,
    max_mib: MaxMib = None,
    as_json: Json = False,
    output: Output = None,
    debug: Debug = False,
) -> None:
    """Say what trtexec, tegrastats, nvidia-smi and latency files show. Needs no GPU."""
    if not paths and metric is None and sys.stdin and not sys.stdin.isatty():
        paths = ["-"]
    with exit_codes(debug, as_json):
        record = steadyrt.explain(
            paths or [],
            metric=metric,
            warmup_ms=warmup_ms,
            column=column,
            pattern=pattern,
            unit=unit,
            decimal=decimal,
            max_mib=max_mib,
            output=output,
        )
        show(record, as_json)
    exit_if_unread(record.findings, paths or [])
