"""Lists a machine's devices, and reserves one for a job."""

import hashlib
import os
import shutil
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from steadyrt.backends.cuda import driver
from steadyrt.backends.protocol import BackendUnavailable
from steadyrt.cores import usable_cores
from steadyrt.fleet.file_lock import file_lock
from steadyrt.runner.worker import Link


class DeviceSlot(NamedTuple):
    """One GPU or one set of cores, as one executor sees it."""

    host: str
    label: str
    model: str
    hardware_ids: tuple[str, ...]
    """The GPU or each core, by a name that no other machine has."""
    cuda_visible: str | None = None
    """The value of CUDA_VISIBLE_DEVICES that selects only this GPU."""


def list_slots(_: Link) -> list[DeviceSlot]:
    """Return the CPU, and then the GPUs in CUDA's order."""
    host = socket.gethostname()
    slots = [_cpu_slot(host)]
    with suppress(BackendUnavailable):
        listed = os.environ.get("CUDA_VISIBLE_DEVICES")
        for index in range(driver.check(driver.api().cuDeviceGetCount())):
            device = driver.describe_device(index)
            visible = listed.split(",")[index].strip() if listed else str(index)
            label = f"GPU {visible if visible.isdecimal() else index}"
            slots.append(DeviceSlot(host, label, device.name, (str(device.uuid),), visible))
    return slots


def _cpu_slot(host: str) -> DeviceSlot:
    machine, all_cores = host, list(range(psutil.cpu_count() or 1))
    with suppress(OSError):
        # Containers on the same cores have different host names, but share one kernel.
        machine = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    cores = usable_cores()
    span = f"core {cores[0]}" if len(cores) == 1 else f"cores {cores[0]}-{cores[-1]}"
    ids = tuple(f"{machine} core {core}" for core in cores)
    size = "1 core" if len(cores) == 1 else f"{len(cores)} cores"
    return DeviceSlot(host, "CPU" if cores == all_cores else span, size, ids)


@contextmanager
def reserve(slot: DeviceSlot, on_wait: Callable[[], None]) -> Iterator[str]:
    """Wait until no other job uses the device, and yield a scratch folder."""
    folder, ids = Path(tempfile.gettempdir()), sorted(slot.hardware_ids)
    names = [f"steadyrt-{hashlib.sha256(one.encode()).hexdigest()[:16]}" for one in ids]
    with ExitStack() as stack:
        for name in names:
            stack.enter_context(file_lock(folder / f"{name}.busy", on_wait))
        for left_by_a_killed_job in folder.glob(f"{names[0]}-*"):
            shutil.rmtree(left_by_a_killed_job, ignore_errors=True)
        scratch = tempfile.TemporaryDirectory(prefix=f"{names[0]}-", ignore_cleanup_errors=True)
        yield stack.enter_context(scratch)
