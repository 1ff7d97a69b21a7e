"""`determinism` on a fleet: each device runs a share of the trials, and outputs are compared."""

import math
from collections.abc import Callable, Collection
from functools import partial
from time import perf_counter
from typing import NamedTuple, TypeVar

from steadyrt.backends.probing import narrowest_precision
from steadyrt.commands.determinism import findings as determinism_findings
from steadyrt.commands.determinism import verdicts
from steadyrt.commands.determinism.check import CheckOptions, DeterminismCheck, finish_record
from steadyrt.commands.determinism.levels import LevelPlan, LevelRunner
from steadyrt.commands.determinism.pooling import limit_to_least_tested_kind, pool_records
from steadyrt.commands.determinism.tally import Query, Tally
from steadyrt.errors import RunError, SteadyrtError
from steadyrt.fleet.devices import FleetDevice
from steadyrt.fleet.job_context import JobContext
from steadyrt.fleet.task_queue import Fleet, FleetTask, first_error
from steadyrt.records.bench import Stop, StopReason
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Determinism, DeviceLevels, Level, Location
from steadyrt.records.finding import Finding
from steadyrt.records.saved_fingerprint import SavedFingerprint
from steadyrt.runner.built_model import build_model
from steadyrt.stats.differences import differences, digests, worst
from steadyrt.telemetry.environment import describe_environment

T = TypeVar("T")
_SHARED_LEVELS = ("call", "process", "build")


class _Part(NamedTuple):
    """What one job has found so far."""

    record: Determinism
    caveats: list[Finding | None]
    inputs: list[dict[str, str]]
    outputs: list[Tensors]


def _check(plan: LevelPlan, wishes: CheckOptions, job: JobContext) -> _Part:
    """Run the check on one device, and report whenever there are new trials."""
    reported = 0

    def so_far() -> _Part:
        record, inputs = check.record("runs", []), list(map(digests, study.samples))
        return _Part(record, check.caveats(record), inputs, study.baseline.outputs)

    def status(text: str) -> None:
        nonlocal reported
        if (trials := sum(level.tries for level in study.levels().named().values())) > reported:
            reported = trials
            job.report(so_far())
        job.status(text)

    built = job.stack.enter_context(build_model(job.request, job.status))
    study = LevelRunner(built, plan, job.stack, status)
    wishes = wishes._replace(reference=wishes.reference and job.reference)
    check = DeterminismCheck(study, wishes, describe_environment(built.sensor), status)
    check.run()
    return so_far()


def _fingerprint(plan: LevelPlan, job: JobContext) -> SavedFingerprint:
    taken: list[SavedFingerprint] = []
    _check(plan, CheckOptions(False, False, False, [], save=taken.append), job)
    return taken[0]


class FleetCheck:
    def __init__(self, fleet: Fleet, plan: LevelPlan, wishes: CheckOptions) -> None:
        self._fleet, self._plan, self._wishes, self._start = fleet, plan, wishes, perf_counter()
        self._parts: dict[FleetDevice, dict[object, _Part]] = {d: {} for d in fleet.devices}
        """For each device, the latest report of each job that it has started."""
        self._location: Location | None = None

    def count_parts(self) -> int:
        return sum(map(len, self._parts.values()))

    def run(self) -> StopReason:
        fleet, leads = self._fleet, []
        for device in fleet.devices:
            kind = [other for other in fleet.devices if other.place.kind == device.place.kind]
            fleet.tasks.append(self._task(device, kind))
            if device is kind[0]:
                leads.append(fleet.tasks[-1])
        fleet.run()
        if error := first_error(fleet.devices):
            raise error
        if lost := [task.devices[0].place.kind for task in leads if task in fleet.tasks]:
            raise RunError(f"Every device of one kind was lost before it finished: {lost[0]}.")
        if self._wishes.locate and "machine" in self.record("runs", []).levels.own_differences():
            self._locate()
        return "runs"

    def _task(self, device: FleetDevice, kind: list[FleetDevice]) -> FleetTask:
        """Return a device's share. The first of a kind also gets the levels that are not shared."""
        plan, leads = self._plan, device is kind[0]

        def add(source: FleetDevice, part: _Part) -> None:
            self._parts[source][leads, source.losses] = part

        # A device's first process and first build are only the baseline for its others.
        share = plan._replace(
            levels=[n for n in plan.levels if n != "machine" and (leads or n in _SHARED_LEVELS)],
            runs=1 + math.ceil((plan.runs - 1) / len(kind)),
            builds=1 + math.ceil((plan.builds - 1) / len(kind)),
        )
        wishes = self._wishes._replace(reference=leads and self._wishes.reference, required=[])
        return FleetTask(partial(_check, share, wishes), kind if leads else [device], add, add)

    def _by_device(self) -> dict[FleetDevice, list[_Part]]:
        return {device: list(own.values()) for device, own in self._parts.items() if own}

    def _machine(self) -> tuple[Level, dict[FleetDevice, int]]:
        """Return the level, with one trial per device, and a number for each device's outputs."""
        latest = {device: own[-1] for device, own in self._by_device().items()}
        first, tally, groups, numbers = next(iter(latest.values())), Tally(), [], {}
        for device, part in latest.items():
            if part.inputs != first.inputs:
                continue
            if (bits := list(map(digests, part.outputs))) not in groups:
                groups.append(bits)
            numbers[device] = groups.index(bits) + 1
            if part is not first:
                pairs = zip(first.outputs, part.outputs, strict=True)
                found = [d for p in pairs for d in differences(*p, self._plan.effort.tolerance)]
                tally.add(worst(found), Query({}))
        calls = (part.record.levels.call for part in latest.values())
        level = tally.level("devices", {k: v for one in calls for k, v in one.uncompared.items()})
        if level.differences or not (absent := self._absent(numbers)):
            only_one = Level(applies=False, reason="there is one device")
            return level if tally.tries else only_one, numbers
        level.exact, level.reason = None, f"{', '.join(absent)} took no part"
        return level, numbers

    def _absent(self, compared: Collection[FleetDevice]) -> list[str]:
        return [*self._fleet.left_out, *(d.name for d in self._fleet.devices if d not in compared)]

    def _locate(self) -> None:
        """Find the first layer that differs. New builds will do, since builds were repeatable."""
        plan, numbers = self._plan._replace(levels=["call"]), self._machine()[1]
        first = [device for device, number in numbers.items() if number == 1]
        others = [device for device in numbers if device not in first]
        try:
            saved = self._run_once(partial(_fingerprint, plan), first)
            wishes = CheckOptions(False, True, False, [], against=(saved, first[0].name))
            part = self._run_once(partial(_check, plan, wishes), others)
        except SteadyrtError as error:
            self._location = Location(outcome="unavailable", reason=str(error))
            return
        vanished = Location(outcome="vanished", reason="new builds on both devices agreed")
        self._location = part.record.levels.machine.location or vanished

    def _run_once(self, job: Callable[[JobContext], T], devices: list[FleetDevice]) -> T:
        results: list[T] = []
        self._fleet.tasks.append(FleetTask(job, devices, lambda _, result: results.append(result)))
        self._fleet.run()
        if not results:
            raise first_error(devices) or RunError(f"{devices[0].name} was lost.")
        return results[0]

    def record(self, reason: StopReason, findings: list[Finding]) -> Determinism:
        by_device = self._by_device()
        parts = [part for own in by_device.values() for part in reversed(own)]
        record = pool_records([part.record for part in parts])
        record.stop, levels = Stop(reason, perf_counter() - self._start), record.levels
        levels.machine, numbers = self._machine()
        levels.machine.location = self._location
        verdicts.judge_levels(
            levels,
            record.precision,
            narrowest_precision(part.record.precision for part in parts),
            process_is_build=record.build.tunes_at_load,
        )
        verdicts.name_first_layers(levels)
        kinds = [(d.place.kind, p.record.levels) for d, own in by_device.items() for p in own]
        limit_to_least_tested_kind(levels, kinds)
        record.devices = [
            DeviceLevels(
                place=device.place,
                outputs=numbers.get(device),
                differing=list(
                    {name: 0 for p in own for name in p.record.levels.own_differences()}
                ),
                environment=own[-1].record.environment,
            )
            for device, own in by_device.items()
        ]
        caveats = [caveat for part in parts for caveat in part.caveats]
        if len({part.record.build.weights_sha256 for part in parts}) > 1:
            caveats.append(determinism_findings.weights_differ())
        caveats.append(
            determinism_findings.inputs_differ([d.name for d in by_device if d not in numbers])
        )
        caveats.append(determinism_findings.builds_not_shared(record))
        findings = [*findings, *self._fleet.findings]
        absent, unique = self._absent(numbers), list(dict.fromkeys(caveats))
        return finish_record(
            record, self._plan, self._wishes, findings, unique, is_complete=not absent
        )
