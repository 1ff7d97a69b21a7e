"""A backend, found through its entry point, that fails as FAULT says in run number FAULT_IN_RUN.

Each run starts a child of its own, and appends both process ids to the file PIDS.
"""

import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from steadyrt.backends.host_loop import time_calls
from steadyrt.records.build import Build


class Faulty:
    OPTIONS, MODEL_KINDS = frozenset(), frozenset({"onnx"})

    def __init__(self, name, task):
        self._name = name

    def inputs(self, declared):
        return declared

    def build(self, samples):
        print("Libraries write to stdout.")
        return Build(backend=self._name, library="Faulty", library_version="1")

    def load(self, samples, loop):
        return self

    def query(self):
        pass

    def outputs(self):
        return {}

    def measure(self, pace):
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
        pids = Path(os.environ["PIDS"])
        with pids.open("a") as file:
            print(os.getpid(), child.pid, file=file)
        if len(pids.read_text().splitlines()) == int(os.environ["FAULT_IN_RUN"]):
            FAULTS[os.environ["FAULT"]]()
        return time_calls([lambda: time.sleep(0.001)], pace, is_compute=True)


FAULTS = {
    "segfault": lambda: ctypes.string_at(0),
    "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "exit": lambda: (print("out of widgets", flush=True), os._exit(7)),
    "exception": lambda: 1 / 0,
    # PyDLL keeps the interpreter's lock, as a stuck native library may.
    "hang": lambda: ctypes.PyDLL(None).sleep(60),
}
