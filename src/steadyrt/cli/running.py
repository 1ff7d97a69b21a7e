"""Runs a command for the command line: prints its result, and sets the exit code."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from msgspec import Struct
from typer.main import get_command

import steadyrt
from steadyrt.cli.parsing import CommandParser, print_error_as_json
from steadyrt.errors import InputError, MismatchError, SteadyrtError
from steadyrt.formats.output_kinds import PAGE
from steadyrt.interface.command import Command
from steadyrt.interface.declarations import declared, parse
from steadyrt.interface.typer_flags import given_flags, with_flags
from steadyrt.interface.values import Text, to_path
from steadyrt.records.flag import Flag

GATE_FAILED, BAD_INPUT, FAILED, UNDECIDED, INTERRUPTED = 1, 2, 3, 4, 130
BISECT_SKIP = 125
"""What `git bisect run` takes as "this commit cannot be tested"."""


class OutputOptions(Struct):
    """The flags of every command that are no keywords in Python."""

    json: Annotated[bool, Flag("Print one JSON object, without the raw samples.")] = False
    html: Annotated[str | None, Flag("Write a page with charts.", metavar="FILE")] = None
    title: Annotated[Text | None, Flag("The heading of the --html page.")] = None
    debug: Annotated[bool, Flag("Show tracebacks.")] = False


def load_command(name: str) -> Any:
    """Return the Typer command that the public function of this name declares."""
    command: Command[Any] = getattr(steadyrt, name)
    config, own = command.config, declared(command.config)
    added = {key: option for key, option in declared(OutputOptions).items() if key not in own}

    def run(**values: Any) -> None:
        flags = given_flags(values)
        output = OutputOptions(**{key: flags.pop(key) for key in added if key in flags})
        _run(command, flags, output)

    app = typer.Typer(add_completion=False)
    app.command(
        name,
        cls=type(name, (CommandParser,), {"common": config.common.split()}),
        help=command.summary,
        epilog=f"Example: steadyrt {name} {config.example}",
        context_settings={"ignore_unknown_options": config.takes_any_flag},
    )(with_flags(run, (own | added).values()))
    return get_command(app)


def _run(command: Command[Any], flags: dict[str, Any], output: OutputOptions) -> None:
    from steadyrt.formats.files import Destination
    from steadyrt.interface.context import Context
    from steadyrt.records.record import Record

    bisect, shown = command.config.bisects(flags), list[Any]()

    def show(result: Any, text: str | None = None) -> None:
        from steadyrt.formats.record_file import to_json_without_samples

        shown.append(result)
        print(to_json_without_samples(result) if output.json else text or steadyrt.to_text(result))

    # Once the one JSON object is printed, a later error must not print another.
    after_result = OutputOptions(debug=output.debug)
    try:
        with command.config.on_command_line(flags, output.json), _exit_codes(output, bisect, show):
            config = parse(command.config, command.config.to_keywords(flags))
            _check_title(output)
            words = ["steadyrt", *sys.argv[1:]]
            context = Context(config, command.kind, progress=True, command_line=words)
            if output.html is not None:
                context.destinations.append(Destination(to_path(output.html), PAGE))
            result = command.run(config, context)
            show(result, None if output.json else config.text(result))
    finally:
        if output.html and shown and isinstance(shown[0], Record):
            with _exit_codes(after_result, bisect):
                steadyrt.report(shown[0], html=output.html, title=output.title)
    with _exit_codes(after_result, bisect):
        passed = config.passed(result)
    if passed is None:
        raise typer.Exit(BISECT_SKIP if bisect else UNDECIDED)
    if not passed:
        raise typer.Exit(GATE_FAILED)


def _check_title(output: OutputOptions) -> None:
    if output.title is not None:
        declared(OutputOptions)["title"].read(output.title)
        if output.html is None:
            raise InputError("--title would have no effect: it names the page that --html writes.")


@contextmanager
def _exit_codes(
    output: OutputOptions, bisect: bool, show: Callable[[Any], None] | None = None
) -> Iterator[None]:
    """Turn an error into a message and an exit code, after showing the work that it carries."""
    from steadyrt.render.text import printable

    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        if output.debug:
            traceback.print_exc()
        code, finding, message = _describe(error)
        finished = getattr(error, "record", None)
        if finished and show:
            show(finished)
        print(f"error: {printable(' '.join(message.split()))}", file=sys.stderr)
        if output.json and not finished:
            print_error_as_json(error, finding, message)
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
