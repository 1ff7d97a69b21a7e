"""The flags that every command has, and how errors become exit codes."""

import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from steadyrt.errors import InputError, SteadyrtError

BAD_INPUT, FAILED, INTERRUPTED = 2, 3, 130

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, without raw samples.")]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Save the record with its raw samples."),
]
Timeout = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="How long a build or run may hang before it is killed."),
]
Debug = Annotated[bool, typer.Option("--debug", help="Show tracebacks.")]


@contextmanager
def exit_codes(debug: bool, as_json: bool, reword: Callable[[str], str] = str) -> Iterator[None]:
    # A CI job is cancelled with SIGTERM, and deserves the same clean-up as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except BrokenPipeError:
        raise
    except (Exception, KeyboardInterrupt) as error:
        if debug:
            traceback.print_exc()
        code, finding, message = _describe(error)
        _complain(finding, reword(message), as_json and not getattr(error, "record", None))
        raise typer.Exit(code) from None


def _describe(error: BaseException) -> tuple[int, str, str]:
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED, "interrupted", "Interrupted."
    if isinstance(error, InputError):
        return BAD_INPUT, "bad-input", str(error)
    if isinstance(error, SteadyrtError | OSError):
        return FAILED, "run-failed", str(error)
    return FAILED, "internal-error", f"{type(error).__name__}: {error}. --debug shows where."


def _complain(finding: str, message: str, as_json: bool) -> None:
    import json

    from steadyrt.render.text import printable

    print(f"error: {printable(' '.join(message.split()))}", file=sys.stderr)
    if as_json:
        entry = {"id": finding, "severity": "error", "message": message, "remedy": ""}
        print(json.dumps({"findings": [entry]}))
