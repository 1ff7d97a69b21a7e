"""`steadyrt explain`."""

import sys
from typing import Annotated

from typer import Argument, Option

import steadyrt
from steadyrt.cli.shared import Debug, Json, MaxMib, Output, exit_codes, show

_TABLES = "Tables of latencies"


def explain(
    paths: Annotated[
        list[str] | None, Argument(help="Files or folders, or - for stdin.", show_default=False)
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="Define a metric or field; all lists them.")
    ] = None,
    warmup_ms: Annotated[
        float | None,
        Option(metavar="MS", help="trtexec's --warmUp, for times without their log. Default: 200."),
    ] = None,
    column: Annotated[
        str | None,
        Option(metavar="NAME", help="Its heading, or its number.", rich_help_panel=_TABLES),
    ] = None,
    unit: Annotated[
        str | None,
        Option(metavar="NAME", help="s, ms, us or ns, if unstated.", rich_help_panel=_TABLES),
    ] = None,
    decimal: Annotated[
        str | None, Option(metavar="MARK", help="point or comma.", rich_help_panel=_TABLES)
    ] = None,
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
            unit=unit,
            decimal=decimal,
            max_mib=max_mib,
            output=output,
        )
        show(record, as_json)
