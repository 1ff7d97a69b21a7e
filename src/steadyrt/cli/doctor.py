"""`steadyrt doctor`."""

from typing import Annotated

from typer import Argument, Option

import steadyrt
from steadyrt.cli.shared import Debug, Json, Number, Output, Text, exit_codes, show


def doctor(
    model: Annotated[Text, Argument(help="Measure the noise with this, and not a demo.")] = None,
    noise: Annotated[bool, Option(help="Measure this machine's noise floor.")] = True,
    max_time: Annotated[
        Number, Option(metavar="SECONDS", help="The time for that. Default: 15.")
    ] = None,
    as_json: Json = False,
    output: Output = None,
    debug: Debug = False,
) -> None:
    """Check which backends work, and whether this machine is fit to measure on."""
    with exit_codes(debug, as_json):
        record = steadyrt.doctor(
            model, noise=noise, max_time=max_time, output=output, progress=True
        )
        show(record, as_json)
