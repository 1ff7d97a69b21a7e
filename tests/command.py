"""Running the real command, as a user would."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

STANDINS = Path(__file__).parent / "standins"
QUICK = ("--runs", "2", "--run-time", "0.05")
# The fork server, or None in a test that has real processes. conftest.py sets it for each test.
server = None


def environment(standin=None, **variables):
    paths = [standin and str(STANDINS / standin), os.environ.get("PYTHONPATH")]
    return os.environ | variables | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def lucky_tensorrt(folder, *builds, version="10.3.0"):
    """A TensorRT whose builds, in order, have this luck. See standins/gpu/tensorrt.py."""
    (folder / "luck.json").write_text(json.dumps(builds))
    return environment("gpu", STANDIN_TENSORRT=version, STANDIN_BUILDS=str(folder / "luck.json"))


def command_line(*arguments):
    return [sys.executable, "-m", "steadyrt", *map(str, arguments)]


def python(*arguments, env=None, cwd=None):
    """Runs `python -m ...` or `python -c ...` to its end, as a fork where the test allows it."""
    line, env = [sys.executable, *map(str, arguments)], os.environ if env is None else env
    if server and server.can_start(env):
        return server.run(line, env, cwd, timeout=300)
    # Importing TensorRT 8.5 resets the locale, and with it the default encoding.
    return subprocess.run(
        line, env=env, cwd=cwd, capture_output=True, encoding="utf-8", timeout=300
    )


def steadyrt(*arguments, env=None, cwd=None, status=0):
    done = python("-m", "steadyrt", *arguments, env=env, cwd=cwd)
    assert done.returncode == status, done.stdout + done.stderr
    assert "--debug" in arguments or "Traceback" not in done.stderr
    return done


def started(*arguments, env=None):
    """The command under way, as in a terminal. It and its workers are real processes."""
    return subprocess.Popen(
        command_line(*arguments),
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job ignores SIGINT, and would pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def as_json(*arguments, **keywords):
    return json.loads(steadyrt(*arguments, "--json", **keywords).stdout)


def finding_ids(record):
    return {finding["id"] for finding in record["findings"]}
