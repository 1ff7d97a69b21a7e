"""Signals and standard streams, set up so that neither can lose a result."""

import io
import math
import os
import signal
import sys
from time import monotonic
from typing import Any, TextIO

# Time to stop the workers and save the record. After it, a signal interrupts that too.
_CLEAN_UP_S = 10.0
_SIGNALS = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def handle_signals() -> None:
    """A cancelled CI job and a dropped connection get the same clean-up as Ctrl-C."""
    last = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal last
        if monotonic() - last > _CLEAN_UP_S:
            last = monotonic()
            raise KeyboardInterrupt

    for number in _SIGNALS:
        # nohup, and a shell's background job, ask for a signal to be ignored.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)


def ignore_signals() -> None:
    """Python takes its handlers away as it exits, and a late signal would set the exit code."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def guard_streams() -> None:
    """Let the work go on, with its own exit code, if a stream is closed or loses its reader."""
    # In this order, each gets the descriptor that was closed.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    # A result that cannot be written to a file is an error. Progress is never one.
    sys.stdout = _guarded(sys.stdout, OSError if sys.stdout.isatty() else BrokenPipeError)
    sys.stderr = _guarded(sys.stderr, OSError)


def _guarded(stream: TextIO, ignored: type[OSError]) -> TextIO:
    # A result that took minutes must not be lost to a console that cannot print "±".
    return io.TextIOWrapper(
        _Output(stream, ignored), stream.encoding, "backslashreplace", line_buffering=True
    )


class _Output(io.BufferedIOBase):
    name = ""

    def __init__(self, stream: TextIO, ignored: type[OSError]) -> None:
        self._stream, self._ignored = stream, ignored

    def write(self, data: Any) -> int:
        try:
            self._stream.buffer.write(data)
            self._stream.buffer.flush()
        except OSError as error:
            # Python would try again as it exits, and change the exit code.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            if not isinstance(error, self._ignored):
                raise
        return len(data)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()

    def isatty(self) -> bool:
        return self._stream.isatty()
