"""Shows progress on stderr. It is drawn only on request, so it never runs during a timed query."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from steadyrt.render.text import printable


@contextmanager
def progress_display(shown: bool) -> Iterator[Callable[[str], None]]:
    """Yield a function that shows one line. The display starts with the first line."""
    previous, update = "", None

    def show(text: str) -> None:
        nonlocal previous, update
        if sys.stderr.isatty():
            update = update or _start_spinner(stack)
            update(printable(text))
        elif text != previous:
            print(printable(text), file=sys.stderr, flush=True)
        previous = text

    with ExitStack() as stack:
        yield show if shown else lambda _: None


def _start_spinner(stack: ExitStack) -> Callable[[str], None]:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    progress = Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True)
    task = stack.enter_context(progress).add_task("", total=None)
    return lambda text: progress.update(task, description=text, refresh=True)
