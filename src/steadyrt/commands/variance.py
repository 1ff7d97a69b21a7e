"""`steadyrt.variance`."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

from steadyrt.analysis.sampling.builds import measured_build
from steadyrt.analysis.sampling.run_means import run_mean
from steadyrt.analysis.variance.assemble import analyse_variance
from steadyrt.commands import conduct
from steadyrt.commands.arguments import (
    Inputs,
    refuse_unused,
    to_count,
    to_metric,
    to_path,
    to_paths,
    to_precision,
    to_request,
    to_seconds,
)
from steadyrt.commands.reading import refuse_reading_flags, to_hints, to_max_mib
from steadyrt.commands.saved_builds import Saved, usual_metric
from steadyrt.errors import InputError, RunError
from steadyrt.experiments.rebuilds import Rebuilds
from steadyrt.experiments.schedule import DEFAULT_PRECISION
from steadyrt.experiments.trial import Request, Trial, find_model
from steadyrt.formats.files import PathLike, check_destinations, path_text
from steadyrt.formats.record_file import save
from steadyrt.formats.sources import list_files
from steadyrt.records.bench import Stop, StopReason
from steadyrt.records.finding import Finding
from steadyrt.records.sampling import Metric
from steadyrt.records.variance import Variance
from steadyrt.render.progress import progress_display

DEFAULT_BUILDS, DEFAULT_RUNS, DEFAULT_RUNS_OF_ONE = 8, 3, 10


def variance(
    model: PathLike | None = None,
    *,
    from_: PathLike | None = None,
    builds: int | None = None,
    runs: int | None = None,
    run_time: float | None = None,
    metric: str | None = None,
    precision: float | str | None = None,
    inputs: Inputs | None = None,
    timeout: float | None = None,
    telemetry: bool = True,
    column: str | int | None = None,
    unit: str | None = None,
    decimal: str | None = None,
    max_mib: float | None = None,
    output: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Variance:
    """Splits a model's variation into that of builds, of processes and of queries.

    Builds `model` `builds` times (8), and runs each build in `runs` fresh processes (3). Or reads
    `from_`, a folder that holds a folder for each build. Every keyword, and each of `options`, is
    the flag of `steadyrt variance` with that name. Errors are as in `bench`.
    """
    if (model is None) == (from_ is None):
        raise InputError("Name either a model to rebuild, or a folder of builds with --from.")
    share = DEFAULT_PRECISION if precision is None else to_precision(precision)
    (path,), wanted = to_paths(output), to_metric(metric)
    if from_ is not None:
        live = {"builds": builds, "runs": runs, "run_time": run_time, "inputs": inputs}
        refuse_unused(live | {"timeout": timeout} | options, "with --from nothing is run")
        folder = to_path(from_)
        check_destinations([path], [file.path for file in list_files([folder])])
        saved = Saved(folder, to_hints(column, unit, decimal), to_max_mib(max_mib))
        wanted = wanted or usual_metric([saved])
        found = saved.builds(wanted)
        record = analyse_variance(path_text(folder), found, wanted, share, None, saved.findings)
        if path:
            save(record, path)
        return record

    refuse_reading_flags(column, unit, decimal, max_mib, "no files are read without --from")
    if not isinstance(model, str | os.PathLike):
        raise InputError("variance takes the path of a model.")
    if to_path(model).is_dir():
        raise InputError(f"{model} is a folder. To read the builds in it, pass --from {model}.")
    request = to_request(model, options, inputs, timeout, telemetry)
    count, runs = _build_count(request, to_count("builds", builds)), to_count("runs", runs)
    run_time_s = to_seconds("run_time", run_time)
    with progress_display(progress) as status, ExitStack() as stack:
        study = _Study(request, wanted or "latency", share)
        study.build(count, path, stack, status)
        return conduct.finish(
            lambda: study.run(runs, run_time_s, status), study.record, study.count_runs, path
        )


def _build_count(request: Request, asked: int | None) -> int:
    if find_model(request.model).kind != "engine":
        return asked or DEFAULT_BUILDS
    if asked and asked > 1:
        raise InputError(f"{request.model} is one build. To rebuild it, pass its ONNX model.")
    return 1


class _Study:
    def __init__(self, request: Request, metric: Metric, precision: float) -> None:
        self._request, self._metric, self._precision = request, metric, precision
        self._trials: list[Trial] = []
        self._rebuilds = Rebuilds(self._trials)
        self._failures: list[RunError] = []
        self._start = perf_counter()

    def build(
        self, count: int, output: Path | None, stack: ExitStack, status: Callable[[str], None]
    ) -> None:
        """A rebuild that fails is a result, and no reason to lose the others. Two are."""
        for number in range(1, count + 1):
            if self._trials and self._only_processes_tune:
                self._trials.append(self._trials[0])
                continue
            try:
                building = conduct.build(self._request, [output], status, f"Build {number}", count)
                self._trials.append(stack.enter_context(building))
                conduct.check_metric(self._trials[0], self._metric, "This backend")
            except RunError as error:
                if not self._trials:
                    raise
                self._failures.append(error)
                if len(self._failures) > 1:
                    return

    @property
    def _only_processes_tune(self) -> bool:
        build = self._trials[0].built.build
        return build.tunes_at_load and not build.tunes_at_build

    def run(
        self, runs: int | None, run_time_s: float | None, status: Callable[[str], None]
    ) -> StopReason:
        runs = runs or (DEFAULT_RUNS if len(self._trials) > 1 else DEFAULT_RUNS_OF_ONE)
        if self._trials[0].built.build.tunes_at_load:
            runs = 1
        self._rebuilds.run(runs, run_time_s, status)
        if self._failures:
            first = self._failures[0]
            raise type(first)(f"{len(self._failures)} of the rebuilds failed: {first}")
        return "runs"

    def count_runs(self) -> int:
        return len(self._rebuilds.runs)

    def record(self, reason: StopReason, findings: list[Finding]) -> Variance:
        environment, builds = conduct.environment(self._trials[0]), []
        for index, trial in enumerate(self._trials):
            made = enumerate(self._rebuilds.runs)
            if means := [run_mean(run, self._metric, at) for at, (i, run) in made if i == index]:
                built = trial.built
                builds.append(
                    measured_build(
                        f"build {index + 1}", built.model, built.build, environment, means
                    )
                )
                builds[-1].cost_s = 0.0 if self._only_processes_tune else trial.cost_s
        if cache := self._request.options.timing_cache:
            message = f"Every build started from {cache}, so this shows how well that cache holds."
            remedy = "Drop --timing-cache to see how independent builds differ."
            findings = [*findings, Finding("shared-cache", "info", message, remedy)]
        source, run_s = self._trials[0].built.model.name, median(self._rebuilds.costs_s or [0])
        record = analyse_variance(source, builds, self._metric, self._precision, run_s, findings)
        record.stop = Stop(reason, perf_counter() - self._start)
        record.options, record.environment = self._request.options, environment
        return record
