"""A machine's devices, and how one job at a time holds each."""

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
from steadyrt.backends.protocol import Unusable
from steadyrt.cores import usable_cores
from steadyrt.runner.worker import Link


class DeviceSlot(NamedTuple):
    """One device, as one executor reaches it."""

    host: str
    label: str
    model: str
    parts: tuple[str, ...]
    """What it consists of, by names that no other machine has: a GPU, or some cores."""
    visible: str | None = None
    """The CUDA_VISIBLE_DEVICES that leaves only this GPU."""


class Seats(NamedTuple):
    cpu: DeviceSlot
    gpus: list[DeviceSlot]
    """As CUDA numbers them."""


def list_seats(_: Link) -> Seats:
    host, gpus = socket.gethostname(), []
    with suppress(Unusable):
        listed = os.environ.get("CUDA_VISIBLE_DEVICES")
        for index in range(driver.check(driver.api().cuDeviceGetCount())):
            device = driver.describe_device(index)
            visible = listed.split(",")[index].strip() if listed else str(index)
            label = f"GPU {visible if visible.isdecimal() else index}"
            gpus.append(DeviceSlot(host, label, device.name, (str(device.uuid),), visible))
    return Seats(_cpu_seat(host), gpus)


def _cpu_seat(host: str) -> DeviceSlot:
    machine, every = host, list(range(psutil.cpu_count() or 1))
    with suppress(OSError):
        # Containers have names of their own, but share a kernel with those on the same cores.
        machine = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    cores = usable_cores()
    span = f"core {cores[0]}" if len(cores) == 1 else f"cores {cores[0]}-{cores[-1]}"
    parts = tuple(f"{machine} core {core}" for core in cores)
    size = "1 core" if len(cores) == 1 else f"{len(cores)} cores"
    return DeviceSlot(host, "CPU" if cores == every else span, size, parts)


@contextmanager
def holding(seat: DeviceSlot, on_wait: Callable[[], None]) -> Iterator[Path]:
    """Gives a scratch folder. The system frees the device when its holder dies."""
    import fcntl

    names = [f"steadyrt-{hashlib.sha256(p.encode()).hexdigest()[:16]}" for p in sorted(seat.parts)]
    with ExitStack() as stack:
        for name in names:
            stack.callback(os.close, lock := _open_shared(Path(tempfile.gettempdir(), name)))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(lock, fcntl.LOCK_EX)
        for left_by_a_killed_job in Path(tempfile.gettempdir()).glob(f"{names[0]}-*"):
            shutil.rmtree(left_by_a_killed_job, ignore_errors=True)
        scratch = tempfile.TemporaryDirectory(prefix=f"{names[0]}-", ignore_cleanup_errors=True)
        yield Path(stack.enter_context(scratch))


def _open_shared(path: Path) -> int:
    """Linux refuses O_CREAT on another user's file in a shared folder."""
    with suppress(FileExistsError):
        lock = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
        os.fchmod(lock, 0o444)
        return lock
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
