from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from steadyrt.backends.cuda import driver
from steadyrt.errors import InputError

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@cache
def gpu_is_usable():
    try:
        driver.api()
    except InputError:
        return False
    return bool(find_spec("tensorrt") or find_spec("tensorrt_rtx"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu_is_usable():
        pytest.skip("needs an NVIDIA GPU and TensorRT")
    if item.get_closest_marker("no_gpu") and gpu_is_usable():
        pytest.skip("needs a machine without a GPU")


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
