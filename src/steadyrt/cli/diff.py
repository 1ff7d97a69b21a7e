"""`steadyrt diff`."""

from typing import Annotated

from typer import Argument, Option

import steadyrt
from steadyrt.cli.shared import Debug, Json, MaxMib, Output, exit_codes, show

_BUILD = (
    "A layer file, verbose log, tactic replay, engine or record, a folder of one build's, or a "
    "profile of ONNX Runtime."
)


def diff(
    a: Annotated[str, Argument(help=_BUILD)],
    b: Annotated[str, Argument(help="The same, for the other build.")],
    profile_a: Annotated[
        str | None, Option(metavar="FILE", help="A's profile, to rank the changes by time.")
    ] = None,
    profile_b: Annotated[str | None, Option(metavar="FILE", help="B's profile.")] = None,
    max_mib: MaxMib = None,
    as_json: Json = False,
    output: Output = None,
    debug: Debug = False,
) -> None:
    """Show how two TensorRT builds differ, or which of ONNX Runtime's nodes slowed."""
    with exit_codes(debug, as_json):
        record = steadyrt.diff(
            a, b, profile_a=profile_a, profile_b=profile_b, max_mib=max_mib, output=output
        )
        show(record, as_json)
