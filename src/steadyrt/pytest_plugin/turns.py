"""Under pytest-xdist, a test that measures runs while no other does."""

import fcntl
from collections.abc import Iterator
from pathlib import Path

import pytest

from steadyrt.pytest_plugin import measures


class Turns:
    def __init__(self, folder: Path) -> None:
        """All workers share the folder."""
        self._door, self._room = folder / "steadyrt-door", folder / "steadyrt-room"
        self.is_alone = False

    # Outermost, so that the wait is outside any time limit and any lock of the test's own.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        with self._room.open("a") as room:
            # Whoever waits holds the door, or a stream of other tests would keep it out for ever.
            with self._door.open("a") as door:
                fcntl.flock(door, fcntl.LOCK_EX)
                fcntl.flock(room, fcntl.LOCK_EX if measures(item) else fcntl.LOCK_SH)
            self.is_alone = measures(item)
            yield
            # Closing would not release it while a process that the test forked lives on.
            fcntl.flock(room, fcntl.LOCK_UN)
