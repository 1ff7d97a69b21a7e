"""`steadyrt build`."""

from typing import Annotated, Any

from typer import Argument, Option

import steadyrt
from steadyrt.cli.model_flags import MODEL_HELP, given, with_some_model_flags
from steadyrt.cli.shared import Debug, Json, Output, Text, Timeout, exit_codes, show


@with_some_model_flags("backend", "provider", "device", "plugins", "inputs")
def build(
    model: Annotated[str, Argument(help=MODEL_HELP)],
    lock: Annotated[str, Option(metavar="FILE", help="What steadyrt lock wrote.")],
    save_engine: Annotated[Text, Option(metavar="FILE", help="Keep the verified engine.")] = None,
    save_timing_cache: Annotated[
        Text, Option(metavar="FILE", help="Export the plain timing cache, for C++ or trtexec.")
    ] = None,
    as_json: Json = False,
    output: Output = None,
    timeout: Timeout = None,
    debug: Debug = False,
    **flags: Any,
) -> None:
    """Make the locked build again, and verify its tactics and output bits."""
    with exit_codes(debug, as_json):
        record = steadyrt.build(
            model,
            lock=lock,
            load=False,
            save_engine=save_engine,
            save_timing_cache=save_timing_cache,
            timeout=timeout,
            output=output,
            progress=True,
            **given(flags),
        )
        show(record, as_json)
