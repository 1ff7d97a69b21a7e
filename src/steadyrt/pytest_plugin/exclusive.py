"""Under pytest-xdist, a test that measures runs while no other does."""

import fcntl
from collections.abc import Iterator
from pathlib import Path

import pytest

from steadyrt.pytest_plugin import measures


class ExclusiveTests:
    def __init__(self, folder: Path) -> None:
        """All workers share the folder."""
        self._queue, self._running = folder / "steadyrt-queue", folder / "steadyrt-running"
        self.is_alone = False

    # Outermost, so that the wait is outside any time limit and any lock of the test's own.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        with self._running.open("a") as running:
            # A waiting test locks the queue, so that later tests cannot go before it.
            with self._queue.open("a") as queue:
                fcntl.flock(queue, fcntl.LOCK_EX)
                fcntl.flock(running, fcntl.LOCK_EX if measures(item) else fcntl.LOCK_SH)
            self.is_alone = measures(item)
            yield
            # Closing would not release it while a process that the test forked lives on.
            fcntl.flock(running, fcntl.LOCK_UN)
