import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from command import STANDINS

from steadyrt.backends.program.command import Command


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Command, "_last_built", None)


@pytest.fixture(scope="session")
def autotuned(tmp_path_factory):
    """The compiled autotuned.cpp."""
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    source, program = (
        Path(__file__).with_name("autotuned.cpp"),
        tmp_path_factory.mktemp("cpp") / "app",
    )
    flags = ["-std=c++14", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run(["g++", *flags, source, "-o", program], check=True)
    return program


@pytest.fixture
def script():
    """Writes a shell script, in which $n counts its starts from 1, and returns its target."""

    def write(body, name="app"):
        count = f"echo . >> {name}.starts; n=$(wc -l < {name}.starts)"
        Path(name).write_text(f"#!/bin/sh\n{count}\n{body}\n")
        Path(name).chmod(0o755)
        return f"cmd:./{name}"

    return write


@pytest.fixture
def trtexec(tmp_path, monkeypatch):
    """Puts the stand-in on the PATH, and returns a function that reads the flags of its starts."""

    def install(version, *luck, **settings):
        (folder := tmp_path / "bin").mkdir(exist_ok=True)
        program, standin = folder / "trtexec", STANDINS / "trtexec" / "trtexec"
        program.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{standin}" "$@"\n')
        program.chmod(0o755)
        (builds := tmp_path / "luck.json").write_text(json.dumps(luck or [0] * 9))
        (calls := tmp_path / "calls.json").write_text("")
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv("STANDIN_TRTEXEC", version)
        for name, value in {**settings, "builds": builds, "calls": calls}.items():
            monkeypatch.setenv(f"STANDIN_TRTEXEC_{name.upper()}", str(value))
        return lambda: list(map(json.loads, calls.read_text().splitlines()))

    return install
