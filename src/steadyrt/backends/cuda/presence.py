"""Whether this machine has an NVIDIA GPU, even one that CUDA cannot use."""

import os
from contextlib import suppress
from pathlib import Path

from steadyrt.backends.cuda import driver
from steadyrt.backends.protocol import Unusable

# Of a card, and of a Jetson. They are there even if the driver's libraries are broken.
_DEVICE_FILES = ("nvidia[0-9]*", "nvgpu", "nvhost-gpu")


def has_gpu() -> bool:
    """A GPU that the user has hidden from CUDA does not count."""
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
        driver.api()
        return True
    return False
