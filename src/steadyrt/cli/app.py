"""The `steadyrt` command."""

import sys
from functools import partial
from typing import Annotated

import typer

from steadyrt._version import __version__
from steadyrt.cli import (
    bench,
    build,
    compare,
    determinism,
    diff,
    doctor,
    explain,
    lock,
    profile,
    report,
    trtexec,
    variance,
    warmup,
)
from steadyrt.cli.html_flag import with_html
from steadyrt.cli.parsing import Command, Group
from steadyrt.cli.process import guard_streams, handle_signals, ignore_signals
from steadyrt.records.invocation import command_line

app = typer.Typer(
    cls=Group,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_command = partial(app.command, cls=Command)
_command()(with_html(bench.bench))
_command(context_settings=trtexec.SETTINGS, epilog=trtexec.EPILOG)(with_html(trtexec.trtexec))
_command()(with_html(variance.variance))
_command()(with_html(compare.compare))
_command()(with_html(warmup.warmup))
_command()(with_html(determinism.determinism))
_command()(with_html(lock.lock))
_command()(with_html(build.build))
_command()(with_html(profile.profile))
_command()(with_html(explain.explain))
_command()(with_html(diff.diff))
_command()(with_html(doctor.doctor))
_command()(report.report)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"steadyrt {__version__}")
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
    command_line.set(["steadyrt", *sys.argv[1:]])
    try:
        app(prog_name="steadyrt")
    finally:
        ignore_signals()
