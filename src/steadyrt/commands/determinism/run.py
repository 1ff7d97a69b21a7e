"""Runs `steadyrt determinism`."""

import math
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import TypeVar

from msgspec import structs

from steadyrt.commands.determinism import machines
from steadyrt.commands.determinism.api import DeterminismConfig
from steadyrt.commands.determinism.check import CheckResult, check_device
from steadyrt.commands.determinism.findings import a_lock_helps, determinism_findings
from steadyrt.commands.determinism.levels import LevelRunner
from steadyrt.commands.determinism.pooling import absent_devices, pool_results
from steadyrt.commands.determinism.programs import level_runner
from steadyrt.commands.determinism.verdicts import check_gate
from steadyrt.errors import InputError, RunError, SteadyrtError
from steadyrt.fleet.devices import FleetDevice
from steadyrt.fleet.discovery import open_fleet
from steadyrt.fleet.job_context import JobContext
from steadyrt.fleet.job_spec import for_jobs, to_job_spec
from steadyrt.fleet.task_queue import Fleet, FleetTask, first_error
from steadyrt.formats.files import valid_unicode
from steadyrt.interface.context import Context
from steadyrt.interface.option_groups import NO_REFERENCE
from steadyrt.records.bench import Stop, StopReason
from steadyrt.records.determinism import LEVELS, Determinism, Location
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.options import LOOP_OPTIONS, spelled
from steadyrt.records.saved_fingerprint import SavedFingerprint
from steadyrt.runner import lifecycle
from steadyrt.runner.building import build_model
from steadyrt.runner.targets import lock_command

T = TypeVar("T")
DEFAULT_SAMPLES = 4
_SHARED_LEVELS = ("call", "process", "build")


def run(config: DeterminismConfig, context: Context) -> Determinism:
    config.refuse_unused(LOOP_OPTIONS, "nothing is timed")
    request = lifecycle.unlocked_request(config.model, config, telemetry=True)
    request = request._replace(samples=config.samples or DEFAULT_SAMPLES)
    if request.is_program:
        config = structs.replace(config, accuracy=NO_REFERENCE)
    if not (reference := config.accuracy.chosen_reference) and "reference" in config.required:
        raise InputError("--require reference cannot be met with --no-reference.")
    spec = to_job_spec(request, config, config.fleet, config.lock, reference)
    if spec.selection:
        why = "the devices are compared with each other"
        config.refuse_unused(["against", "save_fingerprint"], why)
    elif "machine" in (*config.required, *config.levels) and not config.against:
        raise InputError(
            "The machine level needs a fingerprint, with --against, or several devices, with "
            "--devices or --scheduler."
        )
    context.check_destinations([*filter(None, [config.against]), *spec.input_files()])
    with open_fleet(spec, context) as fleet:
        check = _SharedCheck(config, fleet, context)
        return context.measure(check.run, check.record, check.count_levels)


class _SharedCheck:
    """Shares the trials among the devices, and makes the record of their results."""

    def __init__(self, config: DeterminismConfig, fleet: Fleet, context: Context) -> None:
        self._config, self._fleet, self._context = for_jobs(config), fleet, context
        wanted = ["call", *config.levels, *config.required]
        if config.against or fleet.spec.selection:
            wanted.append("machine")
        is_all = not config.levels or "all" in config.levels
        self._levels = [name for name in LEVELS if is_all or name in wanted]
        self._results: dict[FleetDevice, dict[object, CheckResult]] = {d: {} for d in fleet.devices}
        """For each device, the latest report of each job that it has started."""
        self._location: Location | None = None
        self._start = perf_counter()

    def count_levels(self) -> int:
        """Return the number of levels that have trials, summed over the jobs."""
        records = (one.record for own in self._results.values() for one in own.values())
        return sum(bool(level.tries) for one in records for level in one.levels.named().values())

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
        results = (one.record for own in self._results.values() for one in own.values())
        if any(one.stop.reason == "max-time" for one in results):
            return "max-time"
        record = self.record("runs", [])
        if self._config.locate and record.devices and "machine" in record.levels.own_differences():
            self._location = self._locate(record)
        return "runs"

    def _task(self, device: FleetDevice, kind: list[FleetDevice]) -> FleetTask:
        """Return a device's share. The first of a kind also gets the levels that are not shared."""
        config, leads = self._config, device is kind[0]

        def add(source: FleetDevice, result: CheckResult) -> None:
            self._context.check_destinations(result.model_files)
            self._results[source][leads, source.losses] = result

        # A device's first process and first build are only the baseline for its others.
        share = structs.replace(
            config,
            levels=[name for name in self._levels if leads or name in _SHARED_LEVELS],
            runs=1 + math.ceil((config.runs - 1) / len(kind)),
            builds=1 + math.ceil((config.builds - 1) / len(kind)),
        )
        return FleetTask(partial(check_device, share, leads), kind if leads else [device], add, add)

    def _locate(self, record: Determinism) -> Location:
        """Find the first layer that differs between devices, on a new build for each of two."""
        config = structs.replace(self._config, levels=["call"])
        numbers = {device.place: device.outputs for device in record.devices}
        first = [device for device in self._results if numbers.get(device.place) == 1]
        others = [d for d in self._results if numbers.get(d.place) not in (1, None)]
        try:
            saved = self._run_once(partial(_take_fingerprint, config), first)
            return self._run_once(partial(_locate_against, config, saved), others)
        except SteadyrtError as error:
            return Location(outcome="unavailable", reason=str(error))

    def _run_once(self, job: Callable[[JobContext], T], devices: list[FleetDevice]) -> T:
        results: list[T] = []
        self._fleet.tasks.append(FleetTask(job, devices, lambda _, result: results.append(result)))
        self._fleet.run()
        if not results:
            raise first_error(devices) or RunError(f"{devices[0].name} was lost.")
        return results[0]

    def record(self, reason: StopReason, findings: list[Finding]) -> Determinism:
        config, fleet, is_complete = self._config, self._fleet, reason == "runs"
        results = {device.place: list(own.values()) for device, own in self._results.items() if own}
        if fleet.spec.selection:
            names = [*fleet.left_out, *(device.name for device in fleet.devices)]
            record = pool_results(results, names, config.accuracy.tolerance, self._location)
            is_complete &= not absent_devices(record, names)
        else:
            record = structs.replace(results[fleet.devices[0].place][0].record)
        record.stop = Stop(reason, perf_counter() - self._start, max_time_s=config.max_time)
        if config.required:
            record.gate = check_gate(record, config, self._levels, is_complete=is_complete)
        if a_lock_helps(record):
            record.lock_command = self._lock_command()
        own = determinism_findings(record, self._levels)
        record.findings = by_severity([*findings, *fleet.findings, *own])
        return record

    def _lock_command(self) -> list[str]:
        """Return the `steadyrt lock` command that has the user's own arguments."""
        config, request = self._config, self._fleet.spec.request
        gpus = ",".join(map(str, config.fleet.devices or [])) or "all"
        values = {
            "reference": config.accuracy.chosen_reference,
            "timeout": config.timeout and f"{config.timeout:g}",
            "devices": gpus if "devices" in config.given else None,
            "scheduler": config.fleet.scheduler,
        }
        given = {name: v for name, v in values.items() if v is not None and v is not True}
        flags = spelled(request.options.given_values() | given)
        return list(map(valid_unicode, lock_command(request, "model.lock", flags)))


def _run_calls(config: DeterminismConfig, job: JobContext) -> LevelRunner:
    built = job.stack.enter_context(build_model(job.request, job.status))
    runner = level_runner(built, config, job.stack, job.status)
    runner.start()
    return runner


def _take_fingerprint(config: DeterminismConfig, job: JobContext) -> SavedFingerprint:
    return machines.take_fingerprint(_run_calls(config, job), [])


def _locate_against(
    config: DeterminismConfig, saved: SavedFingerprint, job: JobContext
) -> Location:
    runner = _run_calls(config, job)
    if machines.machine_level(runner, saved, runner.baseline.outputs).differences:
        return machines.locate_against(runner, saved)
    return Location(outcome="vanished", reason="new builds on both devices agreed")
