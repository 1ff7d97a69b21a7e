"""What the TensorRT on this machine can do, for the tests that need a GPU."""

from importlib.metadata import version
from importlib.util import find_spec

from steadyrt.backends.tensorrt.dialect import Dialect


def _dialect():
    """Without importing the library, which takes seconds."""
    return Dialect(False, version("tensorrt")) if find_spec("tensorrt") else Dialect(True, "1.0")


def has(option):
    return _dialect().has(option)


def needs_fp16_flag():
    return not _dialect().always_strongly_typed
