"""A backend, found through its entry point, that fails as FAULT says in run number FAULT_IN_RUN.

Each run starts a child of its own, and appends both process ids to the file PIDS.
"""

import ctypes
import fcntl
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

from steadyrt.extend import Backend, Built


class Faulty(Backend):
    def __init__(self):
        self._is_building, self._queries = False, 0

    def build(self, task):
        print("Libraries write to stdout.")
        self._is_building = True
        return Built(library="Faulty", version="1", tunes=False)

    def load(self, task):
        if os.environ["FAULT"] == "room for one" and not self._is_building:
            self._memory = Path(os.environ["PIDS"]).with_name("memory").open("w")
            try:
                fcntl.flock(self._memory, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise MemoryError from None
        return self._query

    def _query(self, inputs):
        self._queries += 1
        # The first query is the cold start, which comes before the measurement.
        if self._queries == 2 and not self._is_building:
            _start_measuring()
        time.sleep(0.001)
        return {}


def _start_measuring():
    pids = Path(os.environ["PIDS"])
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    with pids.open("a") as file:
        print(os.getpid(), child.pid, file=file)
    if len(pids.read_text().splitlines()) == int(os.environ["FAULT_IN_RUN"]):
        FAULTS[os.environ["FAULT"]]()


def _note_the_others():
    pids = Path(os.environ["PIDS"])
    others = [psutil.Process(int(pid)) for pid in pids.read_text().splitlines()[0].split()]
    # A process takes its signal only once the kernel next gives it a core.
    deadline = time.monotonic() + 10
    while {o.status() for o in others} != {psutil.STATUS_STOPPED} and time.monotonic() < deadline:
        time.sleep(0.01)
    pids.with_name("others").write_text(" ".join(other.status() for other in others))


FAULTS = {
    "segfault": lambda: ctypes.string_at(0),
    "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "exit": lambda: (print("out of widgets", flush=True), os._exit(7)),
    "note the others": _note_the_others,
    "exception": lambda: 1 / 0,
    # PyDLL keeps the interpreter's lock, as a stuck native library may.
    "hang": lambda: ctypes.PyDLL(None).sleep(60),
}
