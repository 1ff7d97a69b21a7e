"""Starts, pauses and ends a process together with its children, on POSIX and on Windows."""

import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psutil


def split_command(text: str) -> list[str]:
    """Split a command line into words. On Windows, a backslash is part of a path."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":
        words.escape, words.quotes = "", '"'
    return list(words)


def start_group(line: list[str], **keywords: Any) -> subprocess.Popen[bytes]:
    """Start a process in a group of its own, which does not get the terminal's Ctrl-C."""
    if sys.platform == "win32":
        return subprocess.Popen(line, creationflags=subprocess.CREATE_NEW_PROCESS_GROUP, **keywords)
    return subprocess.Popen(line, start_new_session=True, **keywords)


def process_tree(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    return []


def pause_group(pid: int) -> None:
    _signal_group(pid, "SIGSTOP", "suspend")


def resume_group(pid: int) -> None:
    _signal_group(pid, "SIGCONT", "resume")


def kill_group(pid: int) -> None:
    _signal_group(pid, "SIGKILL", "kill")


def kill_tree(pid: int) -> None:
    """Kill a running process's descendants, also those that have left its group."""
    _call_each(pid, "kill")


def _signal_group(pid: int, name: str, windows_method: str) -> None:
    if sys.platform == "win32":
        _call_each(pid, windows_method)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, getattr(signal, name))


def _call_each(pid: int, method: str) -> None:
    for process in process_tree(pid):
        with suppress(psutil.Error):
            getattr(process, method)()


def describe_exit(status: int) -> str:
    """Return the words after "The process"."""
    with suppress(ValueError):
        name = signal.Signals(-status).name
        reason = ", which is what the system sends when memory runs out"
        return f"was killed by {name}{reason if name == 'SIGKILL' else ''}"
    return f"exited with status {status}"


@contextmanager
def if_killed(script: str, argument: str = "") -> Iterator[Callable[[int], object]]:
    """Run a shell script if this process dies within the block.

    $1 is the argument, and $number is the last one that was passed to the yielded function.
    """
    # `read` fails when the pipe closes, which the system does for a dead process.
    waits, pipe = "number=; while read -r line; do number=$line; done", None
    with ExitStack() as stack:
        if sys.platform != "win32":
            with suppress(OSError):  # Some containers have no shell.
                watcher = start_group(
                    ["/bin/sh", "-c", f"{waits}; {script}", "steadyrt", argument],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                )
                stack.enter_context(watcher)
                stack.callback(watcher.kill)
                pipe = watcher.stdin
        yield lambda number: pipe and pipe.write(b"%d\n" % number)
