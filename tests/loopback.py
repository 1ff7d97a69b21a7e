"""A real Dask cluster on loopback, started with the commands that the manual gives."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import command
import psutil
import pytest

_LOOPBACK = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")
_QUIET = {
    "DASK_DISTRIBUTED__DIAGNOSTICS__NVML": "False",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
}
# Dask read its variables when the fork server imported it.
_FORKED_DASK = "import dask.__main__, dask.config; dask.config.refresh(); dask.__main__.main()"


def wait_until(condition, what):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{what} did not happen"
        time.sleep(0.05)
    return value


def kill_tree(pid):
    """As a machine that loses its power."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        root.suspend()
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _ended(process):
    with suppress(subprocess.TimeoutExpired):
        process.wait(0.01)
    return process.returncode is not None


@contextmanager
def _on_core(core):
    """A process that starts meanwhile may use only that core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores if core is None else {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


class Cluster:
    def __init__(self, folder):
        pytest.importorskip("distributed")
        self.folder, self.processes = folder, []

    def __enter__(self):
        file = self.folder / "scheduler.json"
        self.scheduler = self._start(None, "scheduler", "--port", 0, "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"), "A scheduler's start")
        self.address = json.loads(file.read_text())["address"]
        return self

    def __exit__(self, *_):
        for process in self.processes:
            kill_tree(process.pid)
            process.wait()

    def _start(self, env, *arguments, core=None):
        """As a fork where the test allows it. Its jobs and their workers are then forks too."""
        env, words = env or os.environ, [*map(str, arguments), *_LOOPBACK]
        with (self.folder / f"{len(self.processes)}.log").open("w") as log, _on_core(core):
            if command.server:
                with Path(os.devnull).open() as nothing:
                    streams = [nothing.fileno(), log.fileno(), log.fileno()]
                    line = [sys.executable, "-c", _FORKED_DASK, *words]
                    process = command.server.start(line, streams, env, self.folder)
            else:
                line = [sys.executable, "-m", "dask", *words]
                process = subprocess.Popen(line, env=env, stdout=log, stderr=log, cwd=self.folder)
        self.processes.append(process)
        return process

    def add_worker(self, env, *, nanny=False, core=None):
        """Each has a store of its own, as another machine would."""
        number = len(self.processes)
        env = env | _QUIET | {"XDG_CACHE_HOME": str(self.folder / f"cache{number}")}
        flags = ("--nthreads", 1, "--nanny" if nanny else "--no-nanny")
        worker = self._start(env, "worker", self.address, *flags, core=core)
        log = self.folder / f"{number}.log"
        wait_until(lambda: "Registered to" in log.read_text() or _ended(worker), "A worker's start")
        assert worker.returncode is None, log.read_text()
        return worker

    def stored(self, name):
        return sorted(self.folder.glob(f"cache*/steadyrt/parcels/*/{name}"))


def disturbed(arguments, cue, action, *, env=None, status=0):
    """Runs the command, and acts when its progress first shows `cue`. None is Ctrl-C."""
    out = []
    with command.started(*arguments, "--json", env=env) as process:
        try:
            for line in process.stderr:
                out.append(line)
                if cue in line:
                    break
            else:
                pytest.fail(f"{cue!r} was not in:\n{''.join(out)}")
            action() if action else process.send_signal(signal.SIGINT)
            stdout, stderr = process.communicate(timeout=300)
        finally:
            process.kill()
    assert process.returncode == status, "".join(out) + stderr
    assert "Traceback" not in stderr, stderr
    return json.loads(stdout)
