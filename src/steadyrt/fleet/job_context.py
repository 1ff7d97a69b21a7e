"""A job at its device. It conducts builds and runs there, each in a further fresh process."""

import gc
import os
import signal
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from steadyrt.errors import SteadyrtError
from steadyrt.fleet.device_slots import DeviceSlot, holding
from steadyrt.fleet.job_spec import JobSpec, as_given
from steadyrt.runner.targets import with_lock
from steadyrt.runner.worker import Link

T = TypeVar("T")


class Report(NamedTuple):
    """A finished piece of work. It is sent at once, so it outlives the job."""

    value: Any


class Orders(NamedTuple):
    brief: JobSpec
    paths: dict[str, str]
    seat: DeviceSlot
    foreign_variables: list[str]
    folder: str
    """The user's current one, from which a factory may import or read."""


class JobContext:
    def __init__(self, orders: Orders, link: Link) -> None:
        self._paths, self._link, self._said = orders.paths, link, ""
        request, self._lock, self.reference = orders.brief.moved(orders.paths)
        self.request = request

    def take_lock(self) -> None:
        if self._lock:
            self.request = with_lock(self.request, Path(self._lock))

    def status(self, text: str) -> None:
        if text != self._said:
            self._said = text
            self._link.note(text)

    def report(self, value: Any) -> None:
        self._link.note(Report(as_given(value, self._paths)))


def at_post(orders: Orders, task: Callable[[JobContext], T], link: Link) -> T:
    gc.enable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for name in orders.foreign_variables:
        os.environ.pop(name, None)
    if orders.seat.visible is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = orders.seat.visible
    with suppress(OSError):
        os.chdir(orders.folder)
    post = JobContext(orders, link)
    with holding(orders.seat, lambda: post.status("waiting for another job to end")) as scratch:
        tempfile.tempdir = str(scratch)
        try:
            post.take_lock()
            return as_given(task(post), orders.paths)
        except SteadyrtError as error:
            error.args = as_given(error.args, orders.paths)
            raise
