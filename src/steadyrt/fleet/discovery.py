"""Finds the devices and what each would build with, and reconnects to a device that was lost."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from time import monotonic

from steadyrt.errors import InputError, RunError, SteadyrtError
from steadyrt.fleet.cluster import Cluster, connect
from steadyrt.fleet.device_slots import list_slots
from steadyrt.fleet.devices import Executor, FleetDevice, Route, Stopped, WorkerLost, relay
from steadyrt.fleet.job_context import JobContext
from steadyrt.fleet.job_spec import JobSpec
from steadyrt.fleet.task_queue import Fleet, FleetTask, ParallelFleet
from steadyrt.interface.context import Context
from steadyrt.records.finding import Finding
from steadyrt.records.options import Options
from steadyrt.runner.jobs import find_model
from steadyrt.runner.targets import NotLockable, TargetInfo, detect_target

_RESTART_S, _POLL_S = 20.0, 0.5


@contextmanager
def open_fleet(spec: JobSpec, context: Context, options: Options | None = None) -> Iterator[Fleet]:
    """Yield the selected devices that can run the model, or else the local device.

    With `options`, every device has an `info` for those, and its backend can be locked.
    """
    if (selection := spec.selection) is None:
        local = Fleet(spec, context.status)
        if options:
            context.status("reading the model")
            local.devices[0].info = info = detect_target(spec.request._replace(options=options))
            context.check_destinations(info.files)
        yield local
        return
    context.status("finding the devices")
    fleet = ParallelFleet(spec, context.status)
    context.check_destinations([one.root / name for one in fleet.bundles for name in one.files])
    with connect(selection.scheduler) if selection.scheduler else nullcontext() as cluster:
        _Discovery(cluster, selection.devices, context.status).populate(fleet, options)
        yield fleet


def _detect(options: Options | None, job: JobContext) -> TargetInfo | None:
    job.status("reading the model")
    if options:
        return detect_target(job.request._replace(options=options))
    with suppress(NotLockable):
        return detect_target(job.request)
    return None


class _Discovery:
    def __init__(
        self, cluster: Cluster | None, gpu_indices: list[int] | None, status: Callable[[str], None]
    ) -> None:
        self._cluster, self._gpu_indices, self._status = cluster, gpu_indices, status
        self._host_aliases: dict[str, str] = {}
        self._executors: dict[str, Executor] = {}
        self._left_out: dict[str, SteadyrtError] = {}
        self._mutex = threading.Lock()

    def populate(self, fleet: ParallelFleet, options: Options | None) -> None:
        """Give the fleet its devices, and a finding for each one that is left out."""
        try:
            self._add_new_workers(threading.Event())
        except WorkerLost as error:
            raise RunError(f"The cluster is gone: {error}.") from error
        if not (self._executors or self._left_out):
            raise InputError("The scheduler has no workers. Start one with: dask worker ADDRESS")
        found = _to_devices([r for one in self._executors.values() for r in self._routes(one)])
        fleet.devices, fleet.reconnect = found, self._reconnect
        fleet.tasks += [FleetTask(partial(_detect, options), [d], _set_info) for d in found]
        fleet.run()

        fleet.devices = self._usable(found, find_model(fleet.spec.request.model).kind == "engine")
        self._left_out |= {device.name: device.error for device in found if device.error}
        if not fleet.devices:
            raise next(iter(self._left_out.values()), RunError("Every worker was lost."))
        fleet.left_out = list(self._left_out)
        workers = {d.name: d.routes[0].executor.name for d in found if self._cluster and d.routes}
        for name, cause in self._left_out.items():
            worker = f" ({workers[name]})" if name in workers else ""
            message = f"{name}{worker} was not used. {cause}"
            fleet.findings.append(Finding("device-left-out", "warning", message, "", name))
        if len({r.executor for d in fleet.devices for r in d.routes}) > len(fleet.devices):
            name = max(fleet.devices, key=lambda device: len(device.routes)).name
            message = f"Several workers share {name}. It is one device, and ran one job at a time."
            fleet.findings.append(Finding("device-shared", "info", message, ""))

    def _add_new_workers(self, stop: threading.Event) -> None:
        names = self._cluster.addresses() if self._cluster else [Executor.name]
        new = [name for name in names if name not in self._executors and name not in self._left_out]
        with ThreadPoolExecutor(max(len(new), 1)) as pool:
            try:
                executors = list(pool.map(partial(self._open_executor, stop), new))
            except KeyboardInterrupt:
                stop.set()
                raise
        aliases = self._host_aliases  # Records contain these in place of the host names.
        for executor in sorted(filter(None, executors), key=lambda one: one.slots[0].host):
            if (host := executor.slots[0].host) not in aliases:
                aliases[host] = f"host{len(aliases) + 1}"
                self._status(f"{aliases[host]} is {host}")
            executor.slots = [slot._replace(host=aliases[host]) for slot in executor.slots]
            self._executors[executor.name] = executor

    def _open_executor(self, stop: threading.Event, name: str) -> Executor | None:
        try:
            executor = self._cluster.executor(name) if self._cluster else Executor()
            watch = relay(lambda _: None, stop.is_set)
            executor.slots = executor.run(list_slots, "Listing the devices", watch)
            return executor
        except (WorkerLost, SteadyrtError) as error:
            kind = InputError if isinstance(error, InputError) else RunError
            self._left_out[name] = kind(f"The worker {name} cannot be used: {error}")
        return None

    def _routes(self, executor: Executor) -> list[Route]:
        cpu, *gpus = executor.slots
        if self._gpu_indices is None:
            return [Route(executor, slot) for slot in gpus or [cpu]]
        if missing := [index for index in self._gpu_indices if index >= len(gpus)]:
            self._left_out[f"{cpu.host} GPU {missing[0]}"] = InputError(
                f"{cpu.host} has no GPU {missing[0]}. CUDA sees {len(gpus)}, numbered from 0."
            )
        return [Route(executor, gpus[index]) for index in self._gpu_indices if index < len(gpus)]

    def _usable(self, devices: list[FleetDevice], is_engine: bool) -> list[FleetDevice]:
        """Return the devices as the model uses them: on the CPU, a machine is only one device."""
        routes, detected, gpus_named = [], {}, self._gpu_indices is not None
        for device in devices:
            info = device.info
            on_gpu = bool(info.backend_info.build.device) if info else is_engine or gpus_named
            if info and on_gpu and not device.slot.cuda_visible:
                device.error = InputError("To list its GPUs, install cuda-bindings on its machine.")
            elif info and not on_gpu and gpus_named:
                message = f"--devices names GPUs, but the model would run as {info.target}."
                device.error = InputError(f"{message} Choose a --backend or --provider.")
            for executor, slot in [] if device.error else device.routes:
                used = slot if on_gpu else executor.slots[0]
                routes.append(Route(executor, used))
                detected[used.hardware_ids] = info
        usable = _to_devices(list(dict.fromkeys(routes)))
        for device in usable:
            device.info = detected[device.slot.hardware_ids]
        return usable

    def _reconnect(self, device: FleetDevice, stop: threading.Event) -> None:
        lost, _ = device.routes.pop(0)
        deadline = monotonic() + (_RESTART_S if lost.has_nanny else 0)
        with self._mutex:
            if self._executors.get(lost.name) is lost:
                del self._executors[lost.name]
        with suppress(WorkerLost, Stopped):
            while not device.routes:
                with self._mutex:
                    self._add_new_workers(stop)
                    device.routes += [
                        Route(executor, slot)
                        for executor in self._executors.values()
                        for slot in executor.slots
                        if slot.hardware_ids == device.slot.hardware_ids
                    ]
                if device.routes or monotonic() > deadline or stop.wait(_POLL_S):
                    return


def _set_info(device: FleetDevice, info: TargetInfo | None) -> None:
    device.info = info


def _to_devices(routes: list[Route]) -> list[FleetDevice]:
    """Group the routes by device. Each device starts with its least busy worker."""
    devices: dict[tuple[str, ...], FleetDevice] = {}
    for route in sorted(routes, key=_sort_key):
        if (ids := route.slot.hardware_ids) not in devices:
            name = f"{route.slot.host} {route.slot.label}"
            taken = sum(device.name.partition(" #")[0] == name for device in devices.values())
            devices[ids] = FleetDevice(f"{name} #{taken + 1}" if taken else name, route.slot)
        devices[ids].routes.append(route)
    in_use: list[Executor] = []
    for device in devices.values():
        device.routes.sort(key=lambda route: in_use.count(route.executor))
        in_use.append(device.routes[0].executor)
    return list(devices.values())


def _sort_key(route: Route) -> tuple[object, ...]:
    host, label, model, hardware_ids, cuda_visible = route.slot
    return not cuda_visible, host, len(label), label, model, hardware_ids
