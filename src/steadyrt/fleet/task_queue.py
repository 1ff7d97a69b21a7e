"""The task queue. A device runs one task at a time, and a lost device's task is queued again."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

from steadyrt.errors import RunError, SteadyrtError
from steadyrt.fleet.device_slots import DeviceSlot
from steadyrt.fleet.devices import Executor, FleetDevice, Stopped, WorkerLost, relay
from steadyrt.fleet.job_context import JobContext, run_on_device
from steadyrt.fleet.job_spec import JobSpec
from steadyrt.records.finding import Finding
from steadyrt.runner.supervisor import work_folder

# If a device's worker dies this often, the device is probably the cause.
_MAX_LOSSES = 3


class FleetTask(NamedTuple):
    """A job for any one of `devices`. The callbacks run in the thread that called `Fleet.run`.

    After a loss the job is pickled again, so `on_report` can note in its arguments what is done.
    """

    job: Callable[[JobContext], Any]
    devices: Sequence[FleetDevice]
    on_done: Callable[[FleetDevice, Any], None] = lambda device, result: None
    on_report: Callable[[FleetDevice, Any], None] = lambda device, value: None


class Fleet:
    """The simple case: one local device. Its jobs run in this thread, and raise their errors."""

    def __init__(self, spec: JobSpec, status: Callable[[str], None]) -> None:
        self.spec, self._status = spec, status
        self.devices = [FleetDevice(Executor.name, DeviceSlot("", "", "", ()))]
        self.tasks: list[FleetTask] = []
        """The tasks that have not started. Callbacks may add more."""
        self.left_out: list[str] = []
        """The workers and devices that cannot run the model."""
        self.findings: list[Finding] = []

    def run(self) -> None:
        """Run tasks until no device can take another one."""
        (request, _, reference, *_), (device,), cache = self.spec, self.devices, list[Any]()
        with work_folder() as folder, ExitStack() as stack:
            while self.tasks:
                task = self.tasks.pop(0)
                report = partial(task.on_report, device)
                context = JobContext(request, reference, self._status, report, stack, cache, folder)
                task.on_done(device, task.job(context))


class ParallelFleet(Fleet):
    """Runs each job in a fresh process on its device. A job's error is kept in `device.error`."""

    reconnect: Callable[[FleetDevice, threading.Event], None]
    """Replaces the route on which a device was lost, if that is possible."""

    def __init__(self, spec: JobSpec, status: Callable[[str], None]) -> None:
        super().__init__(spec, status)
        self.bundles = spec.bundles()
        self._events: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._busy: set[FleetDevice] = set()
        self._retries: dict[FleetDevice, FleetTask] = {}
        self._stop = threading.Event()

    def run(self) -> None:
        self._stop.clear()
        pool = ThreadPoolExecutor(max(len(self.devices), 1))
        try:
            while True:
                for device in self.devices:
                    if task := self._take_task(device):
                        self._start(pool, device, task)
                if not self._busy:
                    return
                self._events.get()()
        finally:
            self._stop.set()
            pool.shutdown()
            # Work that was reported still counts after Ctrl-C or an error.
            while not self._events.empty():
                with suppress(SteadyrtError):
                    self._events.get()()

    def _take_task(self, device: FleetDevice) -> FleetTask | None:
        if device in self._busy or device.error or not device.routes:
            return None
        if device in self._retries:
            return self._retries.pop(device)
        if task := next((task for task in self.tasks if device in task.devices), None):
            self.tasks.remove(task)
        return task

    def _start(self, pool: ThreadPoolExecutor, device: FleetDevice, task: FleetTask) -> None:
        self._busy.add(device)
        future = pool.submit(self._run_task, device, task)
        finish = partial(self._finish, device, task, future)
        future.add_done_callback(lambda _: self._events.put(finish))

    def _run_task(self, device: FleetDevice, task: FleetTask) -> Any:
        def forward(message: object) -> None:
            if isinstance(message, str):
                self._events.put(partial(self._status, f"{device.name}: {message}"))
            elif message is not None:
                self._events.put(partial(task.on_report, device, message))

        (executor, slot), watch = device.routes[0], relay(forward, self._stop.is_set)
        try:
            paths, variables = executor.send_files(self.bundles, watch), executor.nanny_variables
            job = partial(run_on_device, task.job, self.spec, paths, slot, variables, Path.cwd())
            return executor.run(job, "The job", watch)
        except WorkerLost:
            forward("its worker was lost")
            self.reconnect(device, self._stop)
            raise

    def _finish(self, device: FleetDevice, task: FleetTask, future: Future[Any]) -> None:
        self._busy.remove(device)
        if (error := future.exception()) is None:
            task.on_done(device, future.result())
        elif isinstance(error, WorkerLost):
            self._requeue(device, task, error)
        elif isinstance(error, SteadyrtError):
            device.error = error
        elif not isinstance(error, Stopped):
            raise RunError(f"{type(error).__name__}: {error}") from error

    def _requeue(self, device: FleetDevice, task: FleetTask, cause: WorkerLost) -> None:
        device.losses += 1
        if device.routes and device.losses < _MAX_LOSSES:
            self._retries[device], outcome = task, "Another worker took over the device"
        else:
            device.routes.clear()
            self.tasks.insert(0, task)
            outcome = "The device is no longer used"
        message = f"A worker of {device.name} was lost: {cause}. {outcome}. Finished work is kept."
        remedy = "See that worker's log. If it was killed, it may have run out of memory."
        self.findings.append(Finding("worker-lost", "warning", message, remedy))


def first_error(devices: Iterable[FleetDevice]) -> SteadyrtError | None:
    """Return the first device's error, after adding the device's name to its message."""
    for device in devices:
        if device.error:
            device.error.args = (f"On {device.name}: {device.error}",)
            return device.error
    return None
