"""Which devices there are, what each would build with, and the way back to one that was lost."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from time import monotonic
from typing import NamedTuple

from steadyrt.errors import InputError, RunError, SteadyrtError
from steadyrt.fleet.cluster import Cluster, connect
from steadyrt.fleet.device_slots import DeviceSlot, Seats, list_seats
from steadyrt.fleet.devices import FleetDevice, Relay, Route, Stopped
from steadyrt.fleet.dispatch import Assignment, Fleet
from steadyrt.fleet.executor import Executor, LocalExecutor, Lost
from steadyrt.fleet.job_context import JobContext
from steadyrt.fleet.job_spec import JobSpec
from steadyrt.interface.context import Context
from steadyrt.records.finding import Finding
from steadyrt.records.options import Options
from steadyrt.runner.built_model import find_model
from steadyrt.runner.supervisor import run_job
from steadyrt.runner.targets import NotLockable, TargetInfo, detect_target

_RESTART_S, _ASK_EVERY_S = 20.0, 0.5


class DeviceSelection(NamedTuple):
    indices: list[int] | None
    """Of each machine's GPUs. None is all, or its cores if the model runs on those."""
    scheduler: str | None


@contextmanager
def open_fleet(
    spread: DeviceSelection,
    brief: JobSpec,
    context: Context,
    options: Options | None = None,
) -> Iterator[Fleet]:
    """Of the devices that can run the model, with `options` if those are given."""
    status = context.status
    with ExitStack() as stack:
        status("finding the devices")
        parcels = brief.parcels()
        context.check_destinations([p.root / name for p in parcels for name in p.files])
        cluster = stack.enter_context(connect(spread.scheduler)) if spread.scheduler else None
        roll = _Roll(cluster, spread.indices, status)
        fleet = Fleet(brief, parcels, roll.reconnect, status)
        roll.call(fleet, options)
        yield fleet


def _look(options: Options | None, post: JobContext) -> TargetInfo | NotLockable:
    post.status("reading the model")
    try:
        return detect_target(post.request._replace(options=options or post.request.options))
    except NotLockable as error:
        return error


class _Roll:
    def __init__(
        self, cluster: Cluster | None, indices: Sequence[int] | None, status: Callable[[str], None]
    ) -> None:
        self._cluster, self._indices, self._status = cluster, indices, status
        self._hosts: dict[str, str] = {}
        """What a record says in place of each host's name."""
        self._known: dict[str, tuple[Executor, Seats]] = {}
        self._left_out: dict[str, SteadyrtError] = {}
        self._addresses: dict[str, str] = {}
        """Of the workers whose devices are left out."""
        self._changing = threading.Lock()

    def call(self, fleet: Fleet, options: Options | None) -> None:
        try:
            self._meet_newcomers(threading.Event())
        except Lost as how:
            raise RunError(f"The cluster is gone: {how}.") from how
        if not (self._known or self._left_out):
            raise InputError("The scheduler has no workers. Start one with: dask worker ADDRESS")
        fleet.sites = _sites([route for name in self._known for route in self._routes(name)])
        asked: set[FleetDevice] = set()

        def next_for(site: FleetDevice) -> Assignment | None:
            if site in asked:
                return None
            asked.add(site)
            return Assignment(
                partial(_look, options),
                on_done=partial(setattr, site, "found"),
                on_lost=partial(asked.remove, site),
                on_error=partial(self._leave_out, site),
            )

        fleet.work(next_for)
        is_engine = find_model(fleet.brief.request.model).kind == "engine"
        fleet.sites = self._as_used([site for site in fleet.sites if site.routes], is_engine)
        if not fleet.sites:
            raise next(iter(self._left_out.values()), RunError("Every worker was lost."))
        fleet.left_out = list(self._left_out)
        for name, error in self._left_out.items():
            worker = f" ({self._addresses[name]})" if name in self._addresses else ""
            message = f"{name}{worker} took no part. {error}"
            fleet.findings.append(Finding("device-left-out", "warning", message, "", name))
        fleet.findings += self._shared(fleet.sites)

    def _meet_newcomers(self, stop: threading.Event) -> None:
        names = self._cluster.addresses() if self._cluster else [LocalExecutor().name]
        new = [name for name in names if name not in self._known and name not in self._left_out]
        with ThreadPoolExecutor(max(len(new), 1)) as pool:
            try:
                found = list(pool.map(partial(self._meet, stop), new))
            except KeyboardInterrupt:
                stop.set()
                raise
        for executor, seats in sorted(filter(None, found), key=lambda met: met[1].cpu.host):
            self._known[executor.name] = executor, self._numbered(seats)

    def _numbered(self, seats: Seats) -> Seats:
        if (host := seats.cpu.host) not in self._hosts:
            self._hosts[host] = f"host{len(self._hosts) + 1}"
            self._status(f"{self._hosts[host]} is {host}")
        cpu, *gpus = (seat._replace(host=self._hosts[host]) for seat in (seats.cpu, *seats.gpus))
        return Seats(cpu, gpus)

    def _meet(self, stop: threading.Event, name: str) -> tuple[Executor, Seats] | None:
        try:
            executor = self._cluster.greet(name) if self._cluster else LocalExecutor()
            relay = Relay(lambda _: None, stop)
            return executor, run_job(list_seats, "Listing the devices", relay, executor.start)
        except (Lost, SteadyrtError) as error:
            kind = InputError if isinstance(error, InputError) else RunError
            self._left_out[name] = kind(f"The worker {name} cannot be used: {error}")
        return None

    def _routes(self, name: str) -> list[Route]:
        executor, (cpu, gpus) = self._known[name]
        if self._indices is None:
            return [Route(executor, seat) for seat in gpus or [cpu]]
        if missing := [index for index in self._indices if index >= len(gpus)]:
            self._left_out[f"{cpu.host} GPU {missing[0]}"] = InputError(
                f"{cpu.host} has no GPU {missing[0]}: CUDA sees {len(gpus)} there, numbered from 0."
            )
        return [Route(executor, gpus[index]) for index in self._indices if index < len(gpus)]

    def _leave_out(self, site: FleetDevice, error: SteadyrtError) -> None:
        if self._cluster and site.routes:
            self._addresses[site.name] = site.routes[0].executor.name
        site.routes.clear()
        self._left_out[site.name] = error

    def _as_used(self, sites: list[FleetDevice], is_engine: bool) -> list[FleetDevice]:
        """A model that runs on the CPU makes one device of a machine, whatever GPUs it has."""
        routes, found = [], {}
        for site in sites:
            unsure = is_engine or self._indices is not None
            on_gpu = bool(site.here.outlook.build.device) if site.here else unsure
            if site.here and on_gpu and not site.seat.visible:
                self._leave_out(site, InputError("To list GPUs, install cuda-bindings there."))
            elif site.here and not on_gpu and self._indices is not None:
                message = f"--devices names GPUs, and this would run as {site.here.target}."
                self._leave_out(site, InputError(f"{message} Choose a --backend or --provider."))
            for executor, seat in site.routes:
                used = seat if on_gpu else self._known[executor.name][1].cpu
                routes.append(Route(executor, used))
                found[used.parts] = site.found
        kept = _sites(list(dict.fromkeys(routes)))
        for site in kept:
            site.found = found[site.seat.parts]
        return kept

    def _shared(self, sites: list[FleetDevice]) -> Iterator[Finding]:
        workers = {route.executor for site in sites for route in site.routes}
        if len(workers) > len(sites):
            name = max(sites, key=lambda site: len(site.routes)).name
            message = f"Several workers reach {name}. It is one device, and ran one job at a time."
            yield Finding("device-shared", "info", message, "")

    def reconnect(self, site: FleetDevice, stop: threading.Event) -> None:
        dead, _ = site.routes.pop(0)
        patience = monotonic() + _RESTART_S * dead.comes_back
        with self._changing:
            if self._known.get(dead.name, (None,))[0] is dead:
                del self._known[dead.name]
        with suppress(Lost, Stopped):
            while not site.routes:
                with self._changing:
                    self._meet_newcomers(stop)
                    site.routes += [
                        Route(executor, seat)
                        for executor, (cpu, gpus) in self._known.values()
                        for seat in (cpu, *gpus)
                        if seat.parts == site.seat.parts
                    ]
                if site.routes or monotonic() > patience or stop.wait(_ASK_EVERY_S):
                    return


def _sites(routes: list[Route]) -> list[FleetDevice]:
    """Workers that reach one device share it. Each device starts with its least busy worker."""
    sites: dict[tuple[str, ...], FleetDevice] = {}
    for route in sorted(routes, key=lambda route: _order(route.seat)):
        if route.seat.parts not in sites:
            name = f"{route.seat.host} {route.seat.label}"
            alike = sum(site.name.partition(" #")[0] == name for site in sites.values())
            sites[route.seat.parts] = FleetDevice(
                f"{name} #{alike + 1}" if alike else name, route.seat
            )
        sites[route.seat.parts].routes.append(route)
    in_use: list[Executor] = []
    for site in sites.values():
        site.routes.sort(key=lambda route: in_use.count(route.executor))
        in_use.append(site.routes[0].executor)
    return list(sites.values())


def _order(seat: DeviceSlot) -> tuple[object, ...]:
    return not seat.visible, seat.host, len(seat.label), seat.label, seat.model, seat.parts
