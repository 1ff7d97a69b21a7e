"""What differs on Windows, run here with its platform name and its constants."""

import os
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import psutil
import pytest

from steadyrt import _version, pickling, processes
from steadyrt.commands.compare.api import CompareConfig
from steadyrt.commands.trtexec.api import TrtexecConfig
from steadyrt.fleet import file_lock
from steadyrt.interface.declarations import parse

WINDOWS = SimpleNamespace(platform="win32")


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(processes, "sys", WINDOWS)
    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0, raising=False)
    monkeypatch.delattr(os, "killpg")


def test_a_path_keeps_its_backslashes(windows):
    config = parse(TrtexecConfig, {"arguments": r'--onnx=C:\models\a.onnx "--calib=C:\my files\c"'})
    assert config.arguments == [r"--onnx=C:\models\a.onnx", r"--calib=C:\my files\c"]
    (side,) = CompareConfig.to_keywords({"sides": [r"a.onnx --python C:\O'Neil\python.exe"]})[
        "sides"
    ]
    assert side["python"] == r"C:\O'Neil\python.exe"


def test_a_process_is_paused_and_killed_with_its_children(windows):
    def statuses_become(*wanted):
        for _ in range(250):
            if all(not one.is_running() or one.status() in wanted for one in tree):
                return True
            time.sleep(0.02)
        return False

    line = [
        sys.executable,
        "-c",
        "import subprocess as s; p = s.Popen(['sleep', '60']); print(); p.wait()",
    ]
    with processes.start_group([line[0], "-u", *line[1:]], stdout=subprocess.PIPE) as launcher:
        launcher.stdout.readline()
        tree = processes.process_tree(launcher.pid)
        try:
            assert len(tree) == 2
            processes.pause_group(launcher.pid)
            assert statuses_become(psutil.STATUS_STOPPED)
            processes.resume_group(launcher.pid)
            assert statuses_become(psutil.STATUS_SLEEPING)
        finally:
            processes.kill_group(launcher.pid)
    assert statuses_become(psutil.STATUS_ZOMBIE)


def test_a_file_lock_waits_for_its_holder(tmp_path, monkeypatch):
    monkeypatch.setattr(file_lock, "sys", WINDOWS)
    monkeypatch.setattr(os, "O_TEMPORARY", 0, raising=False)
    (path := tmp_path / "a.busy").touch()
    waited = threading.Event()

    def holder_ends():
        waited.set()
        path.unlink()

    with file_lock.file_lock(path, holder_ends):
        assert (waited.is_set(), path.exists()) == (True, True)


def test_the_digest_of_the_code_ignores_line_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(_version, "__file__", str(file := tmp_path / "_version.py"))
    digests = []
    for code in (b"a = 1\n", b"a = 1\r\n", b"a = 2\n"):
        file.write_bytes(code)
        digests.append(pickling.code_digest())
    assert digests[0] == digests[1] != digests[2]
