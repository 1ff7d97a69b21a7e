"""Finds the GPU that another program uses. It needs NVML, and no Python bindings of CUDA."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from steadyrt.processes import process_tree
from steadyrt.records.build import Device


class Gpu(NamedTuple):
    device: Device
    pids: set[int]


def list_gpus() -> list[Gpu]:
    import pynvml

    gpus = []
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        try:
            for index in range(pynvml.nvmlDeviceGetCount()):
                handle, pids = pynvml.nvmlDeviceGetHandleByIndex(index), set()
                with suppress(pynvml.NVMLError):
                    pids = {one.pid for one in pynvml.nvmlDeviceGetComputeRunningProcesses(handle)}
                name, uuid = pynvml.nvmlDeviceGetName(handle), pynvml.nvmlDeviceGetUUID(handle)
                gpus.append(Gpu(Device(name, uuid), pids))
        finally:
            pynvml.nvmlShutdown()
    return gpus


def gpu_used_by(pid: int) -> Device | None:
    """Return the GPU that this process or its descendants use, if that can be known now."""
    pids = {process.pid for process in process_tree(pid)}
    loaded = set(map(_has_loaded_cuda, pids))
    if loaded <= {False}:
        return None
    gpus = list_gpus()
    if used := [gpu.device for gpu in gpus if gpu.pids & pids]:
        return used[0] if len(used) == 1 else None
    # In a container, NVML lists other process ids or none. A Jetson may have no NVML.
    if True in loaded and len(gpus) < 2:
        return gpus[0].device if gpus else Device("GPU 0")
    return None


def _has_loaded_cuda(pid: int) -> bool | None:
    """Return None where the system does not say."""
    with suppress(OSError):
        return b"/libcuda.so" in Path(f"/proc/{pid}/maps").read_bytes()
    return None
