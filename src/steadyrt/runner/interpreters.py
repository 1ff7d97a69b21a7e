"""The Python that runs the workers: this one, or the one that `--python` names."""

import subprocess
import sys
from functools import cache

from steadyrt.errors import InputError
from steadyrt.pickling import code_digest

_MAIN = "import steadyrt.runner.worker as w; w.main()"
# The current folder is not on a worker's path, since it may contain an onnx.py.
_OUR_PATH = "import sys; sys.path[:] = sys.argv[1:]"
_ITS_PATH = "import sys; sys.path[:] = filter(None, sys.path)"
_DESCRIBE = """
print(*sys.version_info[:3], sep=".")
try:
    from steadyrt.pickling import code_digest
    print(code_digest())
    import steadyrt.runner.jobs
except ImportError as error:
    print("lacks", error.name)
"""
_CHECK_LIMIT_S = 120


def worker_command(python: str | None) -> list[str]:
    if python is None:
        return [sys.executable, "-c", f"{_OUR_PATH}; {_MAIN}", *map(str, sys.path)]
    checked_version(python)
    return [python, "-c", f"{_ITS_PATH}; {_MAIN}"]


@cache
def checked_version(python: str) -> str:
    """Return another Python's version. Refuse it unless it has the same steadyrt as this one."""
    line, name = [python, "-c", _ITS_PATH + _DESCRIBE], f"--python {python}"
    try:
        done = subprocess.run(
            line, stdin=subprocess.DEVNULL, capture_output=True, timeout=_CHECK_LIMIT_S
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = getattr(error, "strerror", "It gave no answer")
        raise InputError(
            f"{name} cannot be started: {cause}. Name an interpreter, such as ENV/bin/python."
        ) from error
    version, *lines = done.stdout.decode(errors="replace").splitlines() or [""]
    install = f"Run this in a checkout of steadyrt {code_digest()}: {python} -m pip install ."
    if not version.startswith("3.") or int(version.split(".")[1]) < 10:
        raise InputError(f"{name} is not Python 3.10 or newer, which steadyrt needs.")
    if lines[:1] == ["lacks steadyrt"]:
        raise InputError(f"{name} has no steadyrt. {install}")
    if lines[:1] != [code_digest()]:
        raise InputError(f"{name} has another version of steadyrt. {install}")
    if lines[1:]:
        raise InputError(f"{name} {lines[-1]}, which steadyrt needs. {install}")
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"{name} cannot import steadyrt: {cause}")
    return version
