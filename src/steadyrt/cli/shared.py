"""The flags that every command has, and how errors become exit codes."""

import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import steadyrt
from steadyrt.errors import InputError, MismatchError, SteadyrtError

if TYPE_CHECKING:
    from steadyrt.formats.record_file import AnyRecord
    from steadyrt.records.finding import Finding

GATE_FAILED, BAD_INPUT, FAILED, UNDECIDED, INTERRUPTED = 1, 2, 3, 4, 130
BISECT_SKIP = 125
"""What `git bisect run` takes as "this commit cannot be tested"."""

Text = str | None
Number = float | None
Count = int | None

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, without raw samples.")]
Output = Annotated[
    str | None,
    typer.Option("--output", "-o", metavar="FILE", help="Save the record with its raw samples."),
]
Html = Annotated[
    Text, typer.Option(metavar="FILE", help="Write a page with charts, which works offline.")
]
Timeout = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="How long a build or run may hang before it is killed."),
]
MaxMib = Annotated[
    float | None,
    typer.Option(metavar="MIB", help="The most text to read from one file. Default: 512."),
]
Telemetry = Annotated[bool, typer.Option(help="Sample the GPU's clocks.")]
RunTime = Annotated[Number, typer.Option(metavar="SECONDS", help="Fix each run's length.")]
Metric = Annotated[
    Text, typer.Option(metavar="NAME", help="latency (default), median, compute or throughput.")
]
stop = partial(typer.Option, rich_help_panel="When to stop")
_table = partial(typer.Option, rich_help_panel="Tables and logs of latencies")
Column = Annotated[Text, _table(metavar="NAME", help="Its heading, or its number.")]
Pattern = Annotated[
    Text,
    _table(
        metavar="TEXT",
        help="Pick the times out of any log, as in 'took {ms} ms'. The text is literal, and one "
        "of {s}, {ms}, {us} and {ns} stands for the number.",
    ),
]
Unit = Annotated[Text, _table(metavar="NAME", help="The unit of the times: s, ms, us or ns.")]
Decimal = Annotated[Text, _table(metavar="MARK", help="point or comma.")]
ExportTrace = Annotated[
    str | None, typer.Option(metavar="FILE", help="Write queries and clocks for Perfetto.")
]
gate = partial(typer.Option, rich_help_panel="The gate")
Reference = Annotated[
    Text, gate(metavar="MODEL", help="What the CPU runs to compare with. Default: the model.")
]
NoReference = Annotated[bool, gate("--no-reference", help="Compare with nothing.")]
Atol = Annotated[Number, gate(metavar="X", help="Allow this absolute error.")]
Rtol = Annotated[Number, gate(metavar="X", help="Allow this relative error on top.")]
Ulp = Annotated[Count, gate(metavar="N", help="Or this many units in the last place.")]
Bisect = Annotated[
    bool, gate("--bisect", help="For git bisect run: exit 125 if the gate decides nothing.")
]
Debug = Annotated[bool, typer.Option("--debug", help="Show tracebacks.")]


class Page:
    """What `--html` is to show."""

    record: "AnyRecord | None" = None


wanted_page: ContextVar[Page | None] = ContextVar("wanted_page", default=None)


def reference_keyword(reference: str | None, no_reference: bool) -> str | bool:
    if no_reference and reference is not None:
        raise InputError("Give --reference or --no-reference, not both.")
    return not no_reference if reference is None else reference


def exit_unless_passed(passed: bool | None, bisect: bool) -> None:
    """End a command that has a gate. None means that the evidence decides neither way."""
    if passed is None:
        raise typer.Exit(BISECT_SKIP if bisect else UNDECIDED)
    if not passed:
        raise typer.Exit(GATE_FAILED)


def exit_if_unread(findings: "Sequence[Finding]", paths: Sequence[str]) -> None:
    """End a command that showed what it could read, if that was not every file that was named."""
    from steadyrt.formats.files import path_text

    named = {path_text(Path(path)) for path in paths}
    unread = [f for f in findings if f.id == "unreadable-file" and f.source in named]
    if unread:
        _complain(unread[0].message)
        raise typer.Exit(BAD_INPUT)


@contextmanager
def exit_codes(
    debug: bool, as_json: bool, reword: Callable[[str], str] = str, *, bisect: bool = False
) -> Iterator[None]:
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        if debug:
            traceback.print_exc()
        code, finding, message = _describe(error)
        if finished := getattr(error, "record", None):
            show(finished, as_json)
        _complain(reword(message))
        if as_json and not finished:
            print_error_as_json(error, finding, reword(message))
        # git would take a commit whose model cannot be measured for one that fails the gate.
        raise typer.Exit(BISECT_SKIP if bisect and code in (BAD_INPUT, FAILED) else code) from None


def _describe(error: BaseException) -> tuple[int, str, str]:
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED, "interrupted", f"Interrupted. {error}".strip()
    if isinstance(error, MismatchError):
        return GATE_FAILED, "lock-mismatch", str(error)
    if isinstance(error, InputError):
        return BAD_INPUT, "bad-input", str(error)
    if isinstance(error, SteadyrtError | OSError):
        return FAILED, "run-failed", str(error)
    if isinstance(error, MemoryError):
        return FAILED, "run-failed", "Out of memory. Use fewer or smaller inputs."
    return FAILED, "internal-error", f"{type(error).__name__}: {error}. --debug shows where."


def _complain(message: str) -> None:
    from steadyrt.render.text import printable

    print(f"error: {printable(' '.join(message.split()))}", file=sys.stderr)


def print_error_as_json(error: BaseException, finding_id: str, message: str) -> None:
    import json

    from msgspec import to_builtins

    from steadyrt.formats.privacy import anonymous_copy
    from steadyrt.records.finding import Finding

    findings = getattr(error, "findings", ()) or [Finding(finding_id, "error", message, "")]
    print(json.dumps({"findings": to_builtins(anonymous_copy(list(findings)))}))


def show(record: "AnyRecord", as_json: bool, text: str | None = None) -> None:
    """`text` takes the place of the record's own."""
    from steadyrt.formats.record_file import to_json_without_samples, with_command

    record = with_command(record)
    if page := wanted_page.get():
        page.record = record
    print(to_json_without_samples(record) if as_json else text or steadyrt.to_text(record))
