"""The CUDA driver API, with errors that name their cause. Needs no CUDA toolkit."""

import ctypes
import os
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from steadyrt.backends.protocol import BackendUnavailable
from steadyrt.errors import RunError
from steadyrt.records.build import Device


@cache
def api() -> Any:
    """Import, initialise and return `cuda.bindings.driver`."""
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise BackendUnavailable(
            "The GPU loop needs cuda-bindings. Install it, with the same major version as the "
            "CUDA version that nvidia-smi shows: pip install cuda-bindings"
        ) from error
    try:
        (status,) = driver.cuInit(0)
    except Exception as error:  # The type differs between releases of cuda-bindings.
        raise BackendUnavailable(
            "No NVIDIA driver was found: libcuda cannot be loaded. Install the driver, or in a "
            "container pass the GPU through (docker run --gpus all)."
        ) from error
    if status == driver.CUresult.CUDA_ERROR_NO_DEVICE:
        raise BackendUnavailable(
            "The NVIDIA driver sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES."
        )
    if status:
        raise BackendUnavailable(
            f"The NVIDIA driver did not start ({status.name}). Check nvidia-smi."
        )
    # Such a pair starts, and fails only at the first elapsed time, after the whole build.
    if driver.CUDA_VERSION >= 13000 and (version := check(driver.cuDriverGetVersion())) < 12080:
        raise BackendUnavailable(
            f"cuda-bindings {driver.CUDA_VERSION // 1000} needs a driver for CUDA 12.8 or later, "
            f"and this one is for {_version_text(version)}. Run: pip install 'cuda-bindings<13'"
        )
    return driver


def _version_text(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def check(result: tuple[Any, ...]) -> Any:
    """Return the value of a driver call, or raise its error."""
    if result[0]:
        memory = " The GPU is out of memory: reduce --shapes or --streams, or free the GPU."
        name = result[0].name
        raise RunError(f"CUDA reported {name}.{memory if 'OUT_OF_MEMORY' in name else ''}")
    return result[1] if len(result) > 1 else None


def create_stream() -> Any:
    return check(api().cuStreamCreate(api().CUstream_flags.CU_STREAM_NON_BLOCKING))


def used_memory_share() -> float:
    """Return the share of the current device's memory that is in use, or 1 if that is unknown."""
    with suppress(BackendUnavailable):
        failed, free, total = api().cuMemGetInfo()
        if not failed:
            return float(1 - free / total)
    return 1.0


def _device(index: int) -> Any:
    count = check(api().cuDeviceGetCount())
    if index >= count:
        raise BackendUnavailable(f"There is no GPU {index}: CUDA sees {count}, numbered from 0.")
    return check(api().cuDeviceGet(index))


def use_device(index: int) -> None:
    """Make the device's primary context current, so that runtimes share it with the loop."""
    check(api().cuCtxSetCurrent(check(api().cuDevicePrimaryCtxRetain(_device(index)))))


def describe_device(index: int) -> Device:
    cu, device = api(), _device(index)
    major, minor = (
        check(cu.cuDeviceGetAttribute(attribute, device))
        for attribute in (
            cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        )
    )
    version = check(cu.cuDriverGetVersion())
    return Device(
        name=check(cu.cuDeviceGetName(256, device)).split(b"\0")[0].decode(),
        uuid=f"GPU-{uuid.UUID(bytes=bytes(check(cu.cuDeviceGetUuid(device)).bytes))}",
        compute_capability=f"{major}.{minor}",
        cuda_driver=_version_text(version),
    )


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
    with suppress(BackendUnavailable):
        api()
        return True
    return False


def cuda_sync() -> Callable[[], object] | None:
    """Return a function that waits for the current GPU, or None if CUDA is not in use."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        synchronize: Callable[[], object] = torch.cuda.synchronize
        return synchronize
    # TensorRT, CuPy and ONNX Runtime all load this, and cuda-bindings need not be installed.
    try:
        if sys.platform == "win32":
            cuda = ctypes.CDLL("nvcuda.dll")
        else:
            cuda = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return None
    context = ctypes.c_void_p()
    cuda.cuCtxGetCurrent(ctypes.byref(context))
    return cuda.cuCtxSynchronize if context else None
