"""The `steadyrt` command."""

import io
import sys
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
    trtexec,
    variance,
    warmup,
)

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(bench.bench)
app.command(context_settings=trtexec.SETTINGS, epilog=trtexec.EPILOG)(trtexec.trtexec)
app.command()(variance.variance)
app.command()(compare.compare)
app.command()(warmup.warmup)
app.command()(determinism.determinism)
app.command()(lock.lock)
app.command()(build.build)
app.command()(profile.profile)
app.command()(explain.explain)
app.command()(diff.diff)
app.command()(doctor.doctor)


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
    # A result that took minutes must not be lost to a console that cannot print "±".
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="steadyrt")
