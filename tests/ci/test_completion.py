"""Completion in real shells: installed as the manual says, and then asked for with the Tab key."""

import os
import pty
import select
import shlex
import shutil
import subprocess
import sys

import pytest
from command import command_line

TYPED = {
    "determ": "determinism",
    "bench --max-ti": "bench --max-time",
    "bench --cuda-g": "bench --cuda-graph",
    "bench resn": "bench resnet.onnx",
    "build resnet.onnx --lock res.l": "build resnet.onnx --lock res.lock",
    "explain res.lock tim": "explain res.lock times.json",
}
ZSH_AT_START = "echo 'source ~/.zfunc/_steadyrt' >> ~/.zshrc"
PROMPTS = {
    ".bashrc": "PS1=READY$((6 * 7))\n",
    ".zshrc": "PS1=READY$((6 * 7))\n",
    ".config/fish/config.fish": "function fish_prompt; echo -n READY(math 6 x 7); end\n",
}
PROMPT, START_OF_LINE, LIMIT_S = b"READY42", "\x01", 120


@pytest.fixture
def home(tmp_path):
    """With the command in bin, and some files to complete."""
    script = f'#!/bin/sh\nexec {shlex.join(command_line())} "$@"\n'
    files = {"bin/steadyrt": script, "resnet.onnx": "", "res.lock": "", "times.json": ""}
    # Without this folder, fish starts a process that reads every man page.
    files[".local/share/fish/generated_completions/none"] = ""
    for name, text in (files | PROMPTS).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "bin" / "steadyrt").chmod(0o755)
    return tmp_path


def type_lines(shell, home, lines):
    """Each after a prompt of its own, in a terminal."""
    env = {"HOME": str(home), "PATH": f"{home / 'bin'}:{os.environ['PATH']}", "TERM": "xterm"}
    env["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
    ours, theirs = pty.openpty()
    terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen(["setsid", "--ctty", shell, "-i"], cwd=home, env=env, **terminal)

    def read_until(mark):
        shown = b""
        while mark not in shown:
            assert select.select([ours], [], [], LIMIT_S)[0], shown
            shown += os.read(ours, 1)

    try:
        for line in lines:
            read_until(PROMPT)
            os.write(ours, f"{line}\r".encode())
            read_until(b"DONE42")
    finally:
        process.kill()
        process.wait()
        for end in (ours, theirs):
            os.close(end)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_tab_completes_commands_flags_and_files(shell, home):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    done = "printf DONE%s 42;"
    install = ["steadyrt --install-completion", *[ZSH_AT_START] * (shell == "zsh")]
    type_lines(shell, home, [f"{line}; {done}" for line in install])
    # What Tab has left on the line is then written down, not run.
    lines = [f"steadyrt {start}\t >> lines; {done}{START_OF_LINE}echo " for start in TYPED]
    type_lines(shell, home, lines)
    completed = (home / "lines").read_text().splitlines()
    assert completed == [f"steadyrt {line}" for line in TYPED.values()]


def test_completing_imports_no_library_that_computes():
    asked = {"_STEADYRT_COMPLETE": "complete_bash", "COMP_WORDS": "steadyrt be", "COMP_CWORD": "1"}
    command = [sys.executable, "-X", "importtime", "-m", "steadyrt"]
    done = subprocess.run(command, env=os.environ | asked, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.stdout.split(), "typer" in imported) == (["bench"], True)
    assert not imported & {"numpy", "scipy", "onnx", "matplotlib", "jinja2", "psutil"}
