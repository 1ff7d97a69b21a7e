"""Whether this machine has an NVIDIA GPU, even one that CUDA cannot use."""

import os
from contextlib import suppress
from pathlib import Path

from steadyrt.backends.cuda.driver import api
from steadyrt.backends.protocol import Unusable

# Of a discrete GPU and of a Jetson. They exist even if the driver's libraries are broken.
_DEVICE_FILES = ("nvidia[0-9]*", "nvgpu", "nvhost-gpu")


def has_gpu() -> bool:
    """Return whether there is a GPU that the user has not hidden from CUDA."""
    import pynvml

    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    if any(any(Path("/dev").glob(pattern)) for pattern in _DEVICE_FILES):
        return True
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
        pynvml.nvmlShutdown()
        if count:
            return True
    with suppress(Unusable):
        api()
        return True
    return False
