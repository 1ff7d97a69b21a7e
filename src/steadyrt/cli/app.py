"""The `steadyrt` command."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import steadyrt
from steadyrt._commands import COMMANDS
from steadyrt.cli.parsing import usage_errors, without_metavars
from steadyrt.cli.process import guard_streams, handle_signals, ignore_signals


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return without_metavars(super().get_params(ctx))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with usage_errors(args):
            return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        from steadyrt.cli.running import load_command

        if args[0] in self.commands:
            self.commands[args[0]] = load_command(args[0])
        with usage_errors(args):
            return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=Group,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, summary in COMMANDS.items():
    # Enough for the list of commands. `Group` loads the command that the user names.
    app.command(name, help=summary)(lambda: None)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"steadyrt {steadyrt.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Inference latency and throughput that you can trust. Try: steadyrt bench demo:cnn"""


def main() -> None:
    guard_streams()
    handle_signals()
    try:
        app(prog_name="steadyrt")
    finally:
        ignore_signals()
