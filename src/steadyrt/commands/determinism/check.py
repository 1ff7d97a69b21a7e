"""The job that `determinism` runs on each device: the levels, the reference and the remedies."""

import math
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from msgspec import structs

from steadyrt.analysis.output_checks import difference_size
from steadyrt.commands.determinism import findings, machines, verdicts
from steadyrt.commands.determinism.api import DeterminismConfig
from steadyrt.commands.determinism.levels import LevelRunner
from steadyrt.commands.determinism.programs import level_runner
from steadyrt.commands.determinism.remedies import try_settings
from steadyrt.fleet.job_context import JobContext
from steadyrt.formats.files import path_text
from steadyrt.formats.fingerprint_file import write_fingerprint
from steadyrt.records.bench import Stop
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Determinism, Levels, Reference
from steadyrt.runner.building import build_model
from steadyrt.runner.reference import run_reference
from steadyrt.stats.differences import digests

_NO_TIME = "--max-time ran out before it finished"


class CheckResult(NamedTuple):
    """What one job has found so far."""

    record: Determinism
    """It has no gate yet, and only the findings that cannot be derived from its other fields."""
    input_digests: list[dict[str, str]]
    outputs: list[Tensors]
    model_files: list[Path]


class _OutOfTime(Exception):
    pass


class _TimeLimit:
    """Ends a `with` block at the first `check` after the time is over."""

    def __init__(self, seconds: float | None) -> None:
        self._end_s = perf_counter() + (seconds or math.inf)
        self._is_active = self.was_reached = False

    def check(self) -> None:
        if self._is_active and perf_counter() > self._end_s:
            self.was_reached = True
            raise _OutOfTime

    def __enter__(self) -> None:
        self._is_active = True

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        self._is_active = False
        return kind is _OutOfTime


def check_device(config: DeterminismConfig, with_reference: bool, job: JobContext) -> CheckResult:
    """Build the model and check it. Report the result so far before each further step."""
    request, saved, source = job.request, None, ""
    limit = _TimeLimit(config.max_time)
    if config.against:
        saved = machines.read_fingerprint_of(request.model, config.against)
        request = machines.with_saved_inputs(request, saved, source := path_text(config.against))
        config = structs.replace(config, samples=config.samples or len(saved.samples))
    built = job.stack.enter_context(build_model(request, job.status))
    runner = level_runner(built, config, job.stack, job.status)
    if saved:
        machines.check_comparable(runner, saved, source)
    runner.start()
    record, inputs = runner.record, list(map(digests, runner.samples))
    result = CheckResult(record, inputs, runner.baseline.outputs, built.result.files)
    tunes_at_load, reported = built.build.tunes_at_load, None

    def update_levels() -> Levels:
        levels, other = runner.levels(), saved.precision if saved else None
        verdicts.judge_levels(levels, record.precision, other, process_is_build=tunes_at_load)
        record.levels = levels
        return levels

    def status(text: str) -> None:
        nonlocal reported
        if (done := (update_levels(), record.reference, len(record.remedies))) != reported:
            reported = done
            job.report(result)
        limit.check()
        job.status(text)

    runner.status = status
    with limit:
        runner.run()
    if limit.was_reached:
        record.stop = Stop("max-time", 0.0)
    if saved:
        machines.compare_with(runner, saved, source)
    differing = update_levels().own_differences()
    if config.save_fingerprint:
        status("taking the fingerprint")
        write_fingerprint(machines.take_fingerprint(runner, differing), config.save_fingerprint)
    with limit:
        if with_reference and job.reference:
            record.reference = _compare_with_reference(runner, job.reference)
        for name in differing if config.locate else ():
            if name == "machine" and saved:
                runner.locations[name] = machines.locate_against(runner, saved)
            else:
                runner.locations[name] = runner.locate(name)
        if config.remedies:
            try_settings(runner, update_levels().own_differences())
    if limit.was_reached:
        record.findings.append(findings.OUT_OF_TIME)
        if with_reference and job.reference and not record.reference:
            is_named = isinstance(job.reference, str)
            record.reference = Reference(name="none", reason=_NO_TIME, is_named=is_named)
    update_levels()
    return result


def _compare_with_reference(runner: LevelRunner, model: str | bool) -> Reference:
    if runner.built.starts_program and not runner.samples[0]:
        return Reference(name="none", reason="trtexec makes up an engine's inputs; pass its ONNX")
    expected = run_reference(runner.built.request, runner.samples, model, runner.status)
    reference = expected.compare(runner.baseline.outputs, runner.tolerance)
    reference.size = difference_size(reference.differences, [runner.record.precision])
    reference.is_named = isinstance(model, str)
    if reference.exact is not None and runner.uncompared:
        reference.exact, reference.reason = None, verdicts.NOT_ALL_COMPARED
    return reference
