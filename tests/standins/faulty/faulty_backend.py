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

from steadyrt.backends.host_loop import time_calls
from steadyrt.records.build import Build


class Faulty:
    OPTIONS, MODEL_KINDS = frozenset(), frozenset({"onnx"})

    def __init__(self, name, task):
        self._name, self._child = name, None

    def inputs(self, declared):
        return declared

    def build(self, samples):
        print("Libraries write to stdout.")
        return Build(backend=self._name, library="Faulty", library_version="1")

    def load(self, samples, loop):
        if os.environ["FAULT"] == "room for one":
            self._memory = Path(os.environ["PIDS"]).with_name("memory").open("w")
            try:
                fcntl.flock(self._memory, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise MemoryError from None
        return self

    def kernels(self):
        return None

    def query(self):
        pass

    def outputs(self):
        return {}

    def measure(self, pace):
        pids = Path(os.environ["PIDS"])
        if not self._child:
            self._child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
            with pids.open("a") as file:
                print(os.getpid(), self._child.pid, file=file)
            if len(pids.read_text().splitlines()) == int(os.environ["FAULT_IN_RUN"]):
                FAULTS[os.environ["FAULT"]]()
        return time_calls([lambda: time.sleep(0.001)], pace, is_compute=True)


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
