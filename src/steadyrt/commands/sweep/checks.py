"""Builds a configuration, checks its outputs and its memory, and makes its first run."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import cast

from msgspec import structs

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.commands.sweep import verdicts
from steadyrt.commands.sweep.api import SweepConfig
from steadyrt.commands.sweep.combinations import Combination
from steadyrt.errors import InputError, RunError
from steadyrt.fleet.job_context import JobContext
from steadyrt.records.accuracy import Accuracy
from steadyrt.records.finding import first_names
from steadyrt.records.options import CACHE_OPTIONS
from steadyrt.records.sweep import Configuration
from steadyrt.runner.building import build_model
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.outputs import BuildOutputs, read_outputs
from steadyrt.runner.schedule import FEWEST_QUERIES, MAX_QUERIES
from steadyrt.search.accuracy import AccuracyGate, only_non_finite

_FILE_OPTIONS = ("plugins", "dynamic_plugins", *CACHE_OPTIONS)
_GATE = "gate"


@dataclass
class Checker:
    config: SweepConfig
    combinations: list[Combination]

    def first_check(self, index: int, progress: str, job: JobContext) -> tuple[Configuration, bool]:
        """Return the configuration's row, and whether the request itself may be at fault."""
        row = self.combinations[index].row()
        job.status(f"checking {row.name} ({progress})")
        built = self.check(index, row, job)
        if isinstance(built, BuiltModel):
            try:
                loop = LoopConfig(self.config.run_time, FEWEST_QUERIES, MAX_QUERIES)
                row.runs = [built.run(loop, name=f"the first run of {row.name}")]
            except RunError as error:
                verdicts.fail(row, error)
        return row, isinstance(built, InputError)

    def kept_build(self, index: int, job: JobContext) -> BuiltModel | None:
        return cast(BuiltModel | None, dict(job.cache).get(index))

    def check(
        self, index: int, row: Configuration, job: JobContext
    ) -> BuiltModel | InputError | RunError:
        """Build it, fill in its row, and keep the build in the job's cache."""
        model, options, *_ = self.combinations[index]
        files = {name: getattr(job.request.options, name) for name in _FILE_OPTIONS}
        path = job.request.model if model == self.config.models[0] else job.path_of(model)
        request = job.request._replace(model=path, options=structs.replace(options, **files))
        with ExitStack() as stack:
            try:
                built = stack.enter_context(build_model(request, lambda _: None))
                built.check_metric(self.config.metric, "It")
                found = read_outputs(built)
            except (InputError, RunError) as error:
                verdicts.fail(row, error)
                return error
            row.build = structs.replace(built.build, layer_info=None, layers=None, log=[])
            row.items = row.options.get(self.config.batch_dimension or "", built.build.batch) or 1
            row.memory_bytes = None if found.memory_bytes is None else int(found.memory_bytes)
            row.accuracy = self._accuracy(built, found, job)
            job.cache.append((index, built))
            job.stack.push(stack.pop_all())
        return built

    def _accuracy(self, built: BuiltModel, found: BuildOutputs, job: JobContext) -> Accuracy | None:
        if not job.reference:
            reason = only_non_finite(found.outputs)
            return Accuracy(reference="none", passed=False, reason=reason) if reason else None
        if not (gate := dict(job.cache).get(_GATE)):
            job.cache.append(
                (_GATE, gate := AccuracyGate(self.config.accuracy, self.config.limits))
            )
        reference = job.request.model if job.reference is True else job.reference
        record = cast(AccuracyGate, gate).check(
            built, found, reference, lambda _: None, job.path_of
        )
        if record.passed and record.lacks:
            record.passed = None
            record.reason = f"It lacks the reference's output {first_names(record.lacks)}. If you "
            record.reason += "do not need that, give a --reference without it."
        return record
