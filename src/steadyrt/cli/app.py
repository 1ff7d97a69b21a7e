"""The `steadyrt` command."""

import sys
from collections.abc import Iterable
from typing import Annotated, Any

import typer

import steadyrt
from steadyrt.cli.parsing import CommandParser, Group
from steadyrt.cli.process import guard_streams, handle_signals, ignore_signals
from steadyrt.cli.running import OutputOptions, run_command
from steadyrt.interface.command import Command
from steadyrt.interface.declarations import declared
from steadyrt.interface.typer_flags import given_flags, with_flags


def add_command(app: typer.Typer, command: Command[Any]) -> None:
    config, name = command.config, command.__name__
    own = declared(config)
    added = {key: option for key, option in declared(OutputOptions).items() if key not in own}

    def run(**values: Any) -> None:
        given = given_flags(values)
        output = OutputOptions(**{key: given.pop(key) for key in added if key in given})
        run_command(command, given, output)

    app.command(
        name,
        cls=type(name, (CommandParser,), {"common": config.common.split()}),
        help=(command.__doc__ or "").partition("\n")[0],
        epilog=f"Example: steadyrt {name} {config.example}",
        context_settings={"ignore_unknown_options": config.takes_any_flag},
    )(with_flags(run, (own | added).values()))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"steadyrt {steadyrt.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Inference latency and throughput that you can trust. Try: steadyrt bench demo:cnn"""


def make_app(names: Iterable[str] = steadyrt._COMMANDS) -> typer.Typer:
    app = typer.Typer(
        cls=Group,
        callback=_root,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        add_command(app, getattr(steadyrt, name))
    return app


def main() -> None:
    guard_streams()
    handle_signals()
    # The other commands would only slow the start.
    named = [name for name in sys.argv[1:2] if name in steadyrt._COMMANDS]
    try:
        make_app(named or steadyrt._COMMANDS)(prog_name="steadyrt")
    finally:
        ignore_signals()
