"""Progress on stderr. It is drawn only when told to, so it never runs beside a timed query."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from steadyrt.render.text import printable


@contextmanager
def progress_display(shown: bool) -> Iterator[Callable[[str], None]]:
    """Yield a function that shows one line. The display starts with the first line."""
    with ExitStack() as stack:

        @cache
        def display() -> Callable[[str], None]:
            return stack.enter_context(_live_line()) if sys.stderr.isatty() else _plain_lines()

        yield lambda text: display()(text) if shown else None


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
