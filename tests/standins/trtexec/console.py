"""The version that is imitated, its log lines, and the ways in which it ends."""

import os
import sys
import time

VERSION = os.environ.get("STANDIN_TRTEXEC", "8.5.3")
MAJOR, MINOR, PATCH = map(int, VERSION.split("."))
RELEASE = (MAJOR, MINOR)
NUMBER = MAJOR * (10000 if MAJOR >= 10 else 1000) + MINOR * 100 + PATCH
GPU = os.environ.get("STANDIN_TRTEXEC_GPU", "NVIDIA Stand-in")
FAIL = os.environ.get("STANDIN_TRTEXEC_FAIL")
# A shell's numbers for the two signals. Real signals would leave core files.
ABORTED, SEGMENTATION_FAULT = 134, 139


class Failed(Exception):
    """An error that trtexec handles. Each argument is a line of the log."""


class Uncaught(Exception):
    """A C++ exception after the flags were read. It aborts trtexec up to 8.5."""


def log(level, *texts):
    stream = sys.stderr if level in "WE" else sys.stdout
    for text in texts:
        print(time.strftime("[%m/%d/%Y-%H:%M:%S]"), f"[{level}]", text, file=stream, flush=True)


def info(*texts):
    log("I", *texts)


def banner(state):
    build = " [b1]" if RELEASE >= (10, 4) else ""
    command = " ".join(sys.argv)
    print(f"&&&& {state} TensorRT.trtexec [TensorRT v{NUMBER}]{build} # {command}", flush=True)


def cuda_failure(reason):
    print(f"Cuda failure: {reason}", file=sys.stderr)
    sys.exit(ABORTED if RELEASE < (9, 3) else 1)


def shape_text(dims):
    return "x".join(map(str, dims))


def export(path, text):
    """trtexec does not check its exports, so one that cannot be written is lost silently."""
    try:
        with open(path, "w", encoding="utf-8") as file:  # noqa: PTH123
            file.write(text)
    except OSError:
        pass
