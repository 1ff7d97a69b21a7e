"""Runs `steadyrt variance`."""

import os
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

from msgspec import structs

from steadyrt.analysis.files.saved_builds import SavedBuilds, default_metric
from steadyrt.analysis.sampling.builds import measured_build
from steadyrt.analysis.sampling.run_means import run_mean, runs_of
from steadyrt.commands.variance.analysis import analyse_builds
from steadyrt.commands.variance.api import VarianceConfig
from steadyrt.commands.variance.findings import refuse_different_workloads
from steadyrt.commands.variance.rebuilds import BuildDone, Event, RunDone, rebuild_and_run
from steadyrt.errors import InputError, RunError
from steadyrt.fleet.devices import FleetDevice
from steadyrt.fleet.discovery import open_fleet
from steadyrt.fleet.job_spec import JobSpec, for_jobs, to_job_spec
from steadyrt.fleet.task_queue import FleetTask, first_error
from steadyrt.formats.files import path_text
from steadyrt.formats.sources import list_files
from steadyrt.formats.trtexec.log_findings import merge_repeats
from steadyrt.interface.config import MODEL_OPTIONS
from steadyrt.interface.context import Context
from steadyrt.interface.option_groups import FLEET_OPTIONS
from steadyrt.records.bench import Stop, StopReason
from steadyrt.records.finding import Finding
from steadyrt.records.machine import Place
from steadyrt.records.sampling import SampledBuild
from steadyrt.records.variance import Variance
from steadyrt.runner.jobs import find_model
from steadyrt.runner.lifecycle import unlocked_request
from steadyrt.stats.rebuilds import MIN_BUILDS_FOR_OUTLIER


def run(config: VarianceConfig, context: Context) -> Variance:
    if config.from_ and not config.model:
        return _from_files(config.from_, config, context)
    if config.model and not config.from_:
        return _from_rebuilds(config.model, config, context)
    raise InputError(
        "Name either a model to rebuild, or a folder with --from that contains one folder for "
        "each build. To compare the files of two builds, use steadyrt diff."
    )


def _from_files(folder: Path, config: VarianceConfig, context: Context) -> Variance:
    live = "builds", "runs", "run_time", *FLEET_OPTIONS, *MODEL_OPTIONS
    config.refuse_unused(live, "with --from nothing is run")
    listed = [file.path for file in list_files([folder])]
    context.check_destinations(listed)
    saved = SavedBuilds(folder, config.reading.hints(listed), config.reading.max_mib)
    metric = config.metric or default_metric([saved])
    found = saved.builds(metric)
    refuse_different_workloads(found)
    findings = merge_repeats(saved.findings)
    return analyse_builds(path_text(folder), found, metric, config.precision, None, findings)


def _from_rebuilds(model: str, config: VarianceConfig, context: Context) -> Variance:
    if os.path.isdir(model):  # noqa: PTH112  # is_dir raises for a long command.
        raise InputError(f"{model} is a folder. To read the builds in it, pass --from {model}.")
    request = unlocked_request(model, config, telemetry=config.telemetry)
    spec = to_job_spec(request, config, config.fleet, config.lock)
    experiment = _Experiment(config, spec, context)
    context.check_destinations(spec.input_files())
    return context.measure(experiment.run, experiment.record, lambda: len(experiment.runs))


class _Experiment:
    """Shares the builds among the devices, and makes the record of their runs."""

    def __init__(self, config: VarianceConfig, spec: JobSpec, context: Context) -> None:
        self._config, self._spec, self._context, self._start = config, spec, context, perf_counter()
        self._metric, self._options = config.metric or "latency", spec.request.options
        self._is_engine = find_model(spec.request.model).kind == "engine"
        if self._is_engine and "builds" in config.given and config.builds > 1:
            raise InputError(f"{config.model} is one build. To rebuild it, pass its ONNX model.")
        self._builds: dict[int, tuple[BuildDone, Place | None]] = {}
        self.runs: list[RunDone] = []
        self._failures: list[RunError] = []

    def run(self) -> StopReason:
        """Give each device a share of the builds. It runs only the builds that it has made."""
        with open_fleet(self._spec, self._context) as fleet:
            self._fleet, count = fleet, len(fleet.devices)
            builds = self._count_builds(count)
            config = structs.replace(for_jobs(self._config), builds=builds)
            shares = [list(range(n + 1, max(builds, count) + 1, count)) for n in range(count)]
            for device, share in zip(fleet.devices, shares, strict=True):
                job, add = partial(rebuild_and_run, config, share), partial(self._add, share)
                devices = [device] if self._is_engine else fleet.devices
                fleet.tasks.append(FleetTask(job, devices, on_report=add))
            fleet.run()
        if error := first_error(fleet.devices):
            raise error
        left = sum(map(len, shares))
        if left and self._spec.selection and not any(device.routes for device in fleet.devices):
            raise RunError(f"Every device was lost, with {left} builds still to make.")
        if failures := self._failures:
            raise type(failures[0])(f"{len(failures)} of the rebuilds failed: {failures[0]}")
        return "runs"

    def _count_builds(self, devices: int) -> int:
        if self._is_engine:
            return 1
        if "builds" not in self._config.given:
            return max(self._config.builds, MIN_BUILDS_FOR_OUTLIER * devices)
        if devices > 1 and self._config.builds < 2 * devices:
            raise InputError(
                f"--builds {self._config.builds} is too few for {devices} devices. Times are "
                f"compared only within a device, so each needs two: give {2 * devices} or more."
            )
        return self._config.builds

    def _add(self, share: list[int], device: FleetDevice, event: Event) -> None:
        if isinstance(event, BuildDone):
            self._context.check_destinations(event.files)
            self._builds[event.number] = event, device.place if self._spec.selection else None
            return
        if isinstance(event, RunDone):
            self.runs.append(event)
        else:
            self._failures.append(event.error)
        if event.number in share:
            share.remove(event.number)  # After a loss, only a build with no result is made again.

    def record(self, reason: StopReason, findings: list[Finding]) -> Variance:
        builds = list(map(self._sampled, sorted({run.number for run in self.runs})))
        findings = [*findings, *self._fleet.findings]
        if cache := self._options.timing_cache:
            message = f"Every build started from {cache}, so they were not independent."
            remedy = "Drop --timing-cache to see how independent builds differ."
            findings.append(Finding("shared-cache", "info", message, remedy))
        first, _ = self._builds[min(self._builds)]
        if self._options.build_cmd and not first.build.tunes_at_build:
            # Each build ran before the next replaced it, so the runs have no rounds.
            for run in runs_of(builds):
                run.round = None
        run_s = median(run.cost_s for run in self.runs)
        record = analyse_builds(
            first.model.name, builds, self._metric, self._config.precision, run_s, findings
        )
        record.stop = Stop(reason, perf_counter() - self._start)
        # A lock may give each kind of device different options.
        agree = all(done.options == first.options for done, _ in self._builds.values())
        record.options = first.options if agree else self._options
        environments = {place: done.environment for done, place in self._builds.values()}
        record.environment = first.environment if len(record.devices) < 2 else None
        for device in record.devices:
            device.environment = environments[device.place]
        return record

    def _sampled(self, number: int) -> SampledBuild:
        done, place = self._builds[number]
        runs = ((index, one.run) for index, one in enumerate(self.runs) if one.number == number)
        means = [run_mean(run, self._metric, index) for index, run in runs]
        build = measured_build(f"build {number}", done.model, done.build, done.environment, means)
        build.cost_s, build.place = done.cost_s, place
        return build
