"""Runs `steadyrt sweep`."""

import hashlib
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import NoReturn

from msgspec import structs

from steadyrt.backends.cuda.driver import has_gpu
from steadyrt.backends.program.gpus import list_gpus
from steadyrt.commands.sweep import verdicts
from steadyrt.commands.sweep.api import SweepConfig
from steadyrt.commands.sweep.checks import Checker
from steadyrt.commands.sweep.combinations import Combination, combinations, why_items_are_unknown
from steadyrt.commands.sweep.findings import sweep_findings
from steadyrt.commands.sweep.race import Race
from steadyrt.errors import InputError, RunError
from steadyrt.fleet.devices import FleetDevice
from steadyrt.fleet.discovery import open_fleet
from steadyrt.fleet.job_spec import JobSpec, for_jobs, to_job_spec
from steadyrt.fleet.task_queue import Fleet, FleetTask, first_error
from steadyrt.formats import command_line
from steadyrt.formats.files import sha256, valid_unicode
from steadyrt.formats.onnx_model import read_onnx
from steadyrt.formats.record_file import load
from steadyrt.interface.context import Context
from steadyrt.interface.option_groups import LIMIT_OPTIONS
from steadyrt.records.bench import Stop, StopReason
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.options import spelled
from steadyrt.records.sweep import Configuration, Sweep
from steadyrt.render.numbers import duration
from steadyrt.render.text import counted
from steadyrt.runner import lifecycle
from steadyrt.runner.jobs import find_model
from steadyrt.runner.targets import lock_command
from steadyrt.stats.differences import digest
from steadyrt.telemetry.environment import describe_environment

# Rough times of one build with its checks.
_CHECK_S, _AUTOTUNED_CHECK_S = 3.0, 60.0


def run(config: SweepConfig, context: Context) -> Sweep:
    config.refuse_unused(["lock"], "a lock decides the options that a sweep varies")
    if any(model.startswith(command_line.PREFIX) for model in config.models):
        raise InputError("sweep cannot set a program's options. Give programs to steadyrt compare.")
    if not (reference := config.accuracy.chosen_reference):
        config.refuse_unused(LIMIT_OPTIONS, "--no-reference is given")
    tried, (first, *others) = combinations(config), config.models
    request = lifecycle.unlocked_request(first, config, telemetry=config.telemetry)
    spec = to_job_spec(request, config, config.fleet, None, reference)
    spec = spec._replace(extra=(*others, *filter(None, [config.limits.score])))
    context.check_destinations(files := _input_files(spec))
    sweep = _Sweep(config, tried, spec, context, _search_digest(config, tried, files))
    return context.measure(sweep.run, sweep.record, sweep.count_steps)


class _Sweep:
    """Shares the first checks among the devices. One device then runs the race."""

    def __init__(
        self,
        config: SweepConfig,
        tried: list[Combination],
        spec: JobSpec,
        context: Context,
        search: str,
    ) -> None:
        self._config, self._tried, self._spec, self._context = config, tried, spec, context
        self._checker, self._start = Checker(for_jobs(config), tried), perf_counter()
        self._bad_requests, self._fleet_findings = list[int](), list[Finding]()
        tolerance = config.accuracy.tolerance
        limits = (
            {name: v for name, v in structs.asdict(tolerance).items() if v} if tolerance else {}
        )
        # No file shows whether a factory's weights or imports have changed.
        self._resumes = not any(find_model(model).factory for model in config.models)
        self._record = _interrupted(config.output if self._resumes else None, search) or Sweep(
            configs=[one.row() for one in tried],
            metric=config.metric,
            max_p99_ms=config.max_p99,
            max_memory_mib=config.max_memory,
            accuracy_limits=config.limits.given_values() | limits,
            margin=config.margin,
            rounds=[{}],
            search=search,
            environment=describe_environment(),
        )
        self._record.item_name = valid_unicode(config.item_name)
        self._left = [i for i, one in enumerate(self._record.configs) if not _is_checked(one)]
        self._record.resumed, self._running = len(tried) - len(self._left), 0

    def count_steps(self) -> int:
        rows = self._record.configs
        return sum(_is_checked(one) + len(one.runs[1:]) + len(one.fresh_runs) for one in rows)

    def run(self) -> StopReason:
        self._context.status(self._plan())
        with open_fleet(self._spec, self._context) as fleet:
            if len(kinds := {device.place.kind for device in fleet.devices}) > 1:
                raise InputError(
                    f"A sweep compares times, so it needs devices of one kind. These are: "
                    f"{'; '.join(sorted(kinds))}. Choose some with --devices."
                )
            self._fleet, self._fleet_findings, self._is_finished = fleet, fleet.findings, False
            self._queue(fleet)
            fleet.run()
        if error := first_error(fleet.devices):
            raise error
        if not self._is_finished:
            raise RunError("Every device was lost before the sweep had finished.")
        return "decisive" if self._record.best else "runs"

    def _plan(self) -> str:
        def check_s(one: Combination) -> float:
            on_tensorrt = one.options.backend in (None, "tensorrt", "trtexec") and has_gpu()
            is_onnx = find_model(one.model).kind == "onnx"
            return (
                _AUTOTUNED_CHECK_S if one.options.compile or (on_tensorrt and is_onnx) else _CHECK_S
            )

        checks_ms = sum(check_s(self._tried[index]) for index in self._left) * 1e3
        size = counted(len(self._tried), "configuration")
        return (
            f"{size}: roughly {duration(checks_ms)} to build and check {len(self._left):,}, and "
            f"then up to about {duration(self._config.max_time * 1e3)} to time the best"
        )

    def _queue(self, fleet: Fleet) -> None:
        """Queue a check for each idle device, or the race once all checks are done."""
        total = len(self._tried)
        while self._left and self._running < len(fleet.devices):
            index, self._running = self._left.pop(0), self._running + 1
            job = partial(self._checker.first_check, index, f"{total - len(self._left)} of {total}")
            fleet.tasks.append(FleetTask(job, fleet.devices, partial(self._add_row, index)))
        if self._running:
            return
        if len(self._bad_requests) == total:
            first = self._record.configs[0]
            self._refuse(f"No configuration can be built. For {first.name}: {first.reason}")
        race = Race(self._checker, self._record)
        fleet.tasks.append(FleetTask(race.run, fleet.devices, self._finish, self._save))

    def _refuse(self, message: str) -> NoReturn:
        """End with bad input. The rows so far answer nothing, so they are no finished work."""
        self._record.configs = []
        raise InputError(message)

    def _add_row(self, index: int, device: FleetDevice, result: tuple[Configuration, bool]) -> None:
        (one, is_bad_request), record = result, self._record
        if is_bad_request:
            self._bad_requests.append(index)
        if one.runs:
            record.rounds[0][index] = verdicts.race_time_ms(one, one.runs[0], record.metric)
        verdicts.update(one, record)
        record.configs[index] = one
        if obstacle := why_items_are_unknown(self._config, one, record.configs):
            self._refuse(obstacle)
        if self._spec.selection and device.place not in record.places:
            record.places.append(device.place)
        self._running -= 1
        self._queue(self._fleet)

    def _save(self, _: FleetDevice, record: Sweep) -> None:
        """Take the race so far. After a loss, another device continues from this same object."""
        for name in record.__struct_fields__:
            setattr(self._record, name, getattr(record, name))

    def _finish(self, device: FleetDevice, record: Sweep) -> None:
        self._save(device, record)
        if self._spec.selection:
            self._record.places = list(dict.fromkeys([device.place, *record.places]))
        self._is_finished = True

    def record(self, reason: StopReason, findings: list[Finding]) -> Sweep:
        stop = Stop(reason, perf_counter() - self._start, None, self._config.max_time)
        record = structs.replace(self._record, stop=stop, lock_command=self._lock_command())
        if reason == "interrupted" and self._config.output and self._resumes:
            remedy = "The same command continues from the record that -o saved."
            findings = [structs.replace(finding, remedy=remedy) for finding in findings]
        record.findings = by_severity([*findings, *self._fleet_findings, *sweep_findings(record)])
        return record

    def _lock_command(self) -> list[str]:
        """Return the command that locks the best configuration, with the same accuracy limits."""
        config, record = self._config, self._record
        best = next((one for one in self._tried if one.name == record.best), None)
        if not best or find_model(best.model).kind == "engine":
            return []
        reference = config.accuracy.chosen_reference
        own = {"reference": config.models[0] if reference is True else reference}
        if reference is True and best.model == config.models[0]:
            own = {}
        values = best.options.given_values() | own | record.accuracy_limits
        if (row := record.named(record.best)) and row.build and row.build.backend == "onnxruntime":
            # Without a grid, lock would try other options, at which no limit was checked.
            values["grid"] = f"optimization_level={values.get('optimization_level', 3)}"
        request = self._spec.request._replace(model=best.model)
        words = spelled(values | {"metric": config.metric})
        return list(map(valid_unicode, lock_command(request, "model.lock", words)))


def _is_checked(one: Configuration) -> bool:
    return bool(one.runs) or one.decided_by == "run"


def _input_files(spec: JobSpec) -> list[Path]:
    """Return all files that the sweep reads, with the models' external weights."""
    names = [spec.request.model, *spec.extra, spec.reference]
    models = (find_model(name) for name in names if isinstance(name, str))
    paths = (one.path for one in models if one.kind == "onnx" and one.path.is_file())
    external = (file for path in paths for file in read_onnx(path).external_data)
    return [*spec.input_files(), *external]


def _search_digest(config: SweepConfig, tried: list[Combination], paths: list[Path]) -> str:
    """Return a hash of everything that the rows depend on."""
    files = [sha256(path) for path in paths if path.is_file()]
    arrays = [digest(s.values) for s in config.inputs if not isinstance(s.values, Path | list)]
    machine = describe_environment(), [gpu.device.name for gpu in list_gpus()], config.fleet
    limits = config.max_p99, config.max_memory, config.accuracy, config.limits
    settings = config.metric, config.margin, config.run_time, config.batch_dimension
    return hashlib.sha256(
        repr((files, arrays, tried, machine, limits, settings)).encode()
    ).hexdigest()


def _interrupted(path: Path | None, search: str) -> Sweep | None:
    """Return the record at this path, if it is of the same sweep and that had not finished."""
    with suppress(InputError):
        if path and path.is_file() and isinstance(saved := load(path), Sweep):
            is_unfinished = saved.stop and saved.stop.is_unfinished
            has_samples = all(run.samples for one in saved.configs for run in one.runs)
            if saved.search == search and is_unfinished and has_samples:
                return saved
    return None
