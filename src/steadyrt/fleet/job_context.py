"""What a job can use on its device, and the process in which it runs on a fleet."""

import gc
import os
import signal
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from steadyrt.errors import SteadyrtError
from steadyrt.fleet.device_slots import DeviceSlot, reserve
from steadyrt.fleet.job_spec import JobSpec, restore_paths
from steadyrt.runner.jobs import Request
from steadyrt.runner.supervisor import work_folder
from steadyrt.runner.targets import with_lock
from steadyrt.runner.worker import Link


class JobContext(NamedTuple):
    request: Request
    reference: str | bool
    status: Callable[[str], None]
    report: Callable[[Any], None]
    """Sends a finished result (not a text) at once, so it counts even if the job is lost."""
    stack: ExitStack
    """Closes after the job. On the local device, it closes after the last job."""
    cache: list[Any]
    """For what a later job may reuse, if it still finds it. It lasts as long as `stack`."""
    folder: Path
    """For the files of that kind."""
    paths: Mapping[str, str] = {}
    """For each name in the spec's `extra`, its name on this machine."""

    def path_of(self, name: str) -> str:
        return self.paths.get(name, name)


def run_on_device(
    job: Callable[[JobContext], Any],
    spec: JobSpec,
    paths: dict[str, str],
    slot: DeviceSlot,
    nanny_variables: Sequence[str],
    user_folder: Path,
    link: Link,
) -> Any:
    """Set up this fresh process, reserve the device, and run the job."""
    gc.enable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for name in nanny_variables:
        os.environ.pop(name, None)
    if slot.cuda_visible is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = slot.cuda_visible
    with suppress(OSError):
        os.chdir(user_folder)  # A factory may import or read from it.
    status = lru_cache(maxsize=1)(link.note)  # Does not send the same text twice in a row.

    def report(value: Any) -> None:
        link.note(restore_paths(value, paths))

    request, _, reference, lock, extra = spec.with_paths(paths)
    moved = dict(zip(spec.extra, extra, strict=True))
    with ExitStack() as stack:
        reservation = reserve(slot, lambda: status("waiting for another job to end"))
        tempfile.tempdir = stack.enter_context(reservation)
        try:
            if lock:
                request = with_lock(request, lock)
            folder = stack.enter_context(work_folder())
            result = job(JobContext(request, reference, status, report, stack, [], folder, moved))
            return restore_paths(result, paths)
        except SteadyrtError as error:
            error.args = restore_paths(error.args, paths)
            raise
