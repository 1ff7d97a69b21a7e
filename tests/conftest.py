import os
import sys
from contextlib import ExitStack
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import command
import fork_server
import numpy as np
import pytest
from hypothesis import settings

from steadyrt.backends.cuda import driver
from steadyrt.errors import InputError
from steadyrt.runner import supervisor

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# OpenBLAS starts a thread for each core on import, and they spin.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# To use vector instructions on the CPU, Inductor first tries each set, again for each build.
os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "0"
# Without .pyc files, each new process compiles steadyrt again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

TESTS = Path(__file__).parent
SERVERS = pytest.StashKey()
START_REAL_PROCESS = supervisor.start_process

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@cache
def gpu_is_usable():
    try:
        driver.api()
    except InputError:
        return False
    return bool(find_spec("tensorrt") or find_spec("tensorrt_rtx"))


def needs_real_processes(item):
    marked = any(map(item.get_closest_marker, ("real_processes", "gpu", "trtexec")))
    return marked or item.path.is_relative_to(TESTS / "gpu") or sys.platform != "linux"


def server_of(item):
    """Each pytest process starts its own, with the first test that may use it."""
    marker = item.get_closest_marker("preload")
    modules, servers = marker.args if marker else (), item.config.stash.setdefault(SERVERS, {})
    if modules not in servers:
        stack = ExitStack()
        item.config.add_cleanup(stack.close)
        servers[modules] = stack.enter_context(fork_server.running(*modules))
    return servers[modules]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu_is_usable():
        pytest.skip("needs an NVIDIA GPU and TensorRT")
    if item.get_closest_marker("no_gpu") and gpu_is_usable():
        pytest.skip("needs a machine without a GPU")
    # Not a fixture, since this has to come before the fixtures of a whole module.
    if needs_real_processes(item):
        command.server, supervisor.start_process = None, START_REAL_PROCESS
    else:
        command.server = server_of(item)
        supervisor.start_process = command.server.start_worker


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def public_data():
    """NVIDIA's published trtexec files, where a copy lies beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public trtexec files are not here")
    return folder
