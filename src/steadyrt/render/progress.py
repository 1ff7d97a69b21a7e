"""Progress on stderr. It is drawn only when told to, so it never runs beside a timed query."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

from steadyrt.render.text import printable

on_progress: ContextVar[Callable[[], None] | None] = ContextVar("on_progress", default=None)
"""Other work that has to wait for a moment at which nothing is timed."""


@contextmanager
def progress_display(shown: bool) -> Iterator[Callable[[str], None]]:
    with _live_line() if shown and sys.stderr.isatty() else nullcontext(_plain_lines()) as draw:

        def status(text: str) -> None:
            if work := on_progress.get():
                work()
            if shown:
                draw(text)

        yield status


@contextmanager
def _live_line() -> Iterator[Callable[[str], None]]:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(
        *columns, console=Console(stderr=True), auto_refresh=False, transient=True
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda text: bar.update(task, description=printable(text), refresh=True)


def _plain_lines() -> Callable[[str], None]:
    last = ""

    def show(text: str) -> None:
        nonlocal last
        if text != last:
            print(printable(text), file=sys.stderr, flush=True)
        last = text

    return show
