"""One model's levels, each varied alone."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from steadyrt.analysis.diff.assemble import diff_builds
from steadyrt.backends.protocol import read_samples
from steadyrt.errors import InputError, RunError, SteadyrtError
from steadyrt.experiments.determinism import tries
from steadyrt.experiments.determinism.batches import Batching, NoBatch, find_batching
from steadyrt.experiments.determinism.locate import locate
from steadyrt.experiments.determinism.looks import (
    Glimpse,
    compare_views,
    look_at_both,
    look_at_one,
)
from steadyrt.experiments.determinism.tally import Query, Tally
from steadyrt.experiments.determinism.workers import in_fresh_process
from steadyrt.experiments.trial import Request, Trial, start_trial
from steadyrt.formats.builds.layer_info import recorded_layers
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import BATCH_LEVELS, LEVELS, Level, LevelName, Levels, Location
from steadyrt.records.diff import Change
from steadyrt.stats.differences import differences, worst

_BATCHED_SAMPLES, _SIGHTINGS = 4, 10


class Plan(NamedTuple):
    levels: Collection[LevelName]
    effort: tries.Effort
    samples: int | None
    runs: int
    builds: int
    lanes: int
    batch_axis: int | None
    batch_sizes: list[int]


class _Tried(NamedTuple):
    tally: Tally
    varied: str
    trials: tuple[Trial, Trial]
    """Those of the witness's two queries."""


class Study:
    baseline: tries.Baseline

    def __init__(
        self, trial: Trial, plan: Plan, stack: ExitStack, status: Callable[[str], None]
    ) -> None:
        """Further builds last as long as `stack`."""
        self.trial, self.plan, self._stack, self._status = trial, plan, stack, status
        self.samples = read_samples(trial.built.task)[: plan.samples]
        self._tolerance = plan.effort.tolerance
        self._tried: dict[LevelName, _Tried] = {}
        self._untested: dict[LevelName, Level] = {}
        self.batching: Batching | None = None
        self.without_rows: set[str] = set()
        self.changed_tactics: list[Change] = []
        self.weights_differ = False

    def count_levels(self) -> int:
        return len(self._tried)

    def levels(self) -> Levels:
        """As far as they have been tried."""
        found = {name: Level(reason="it was not reached") for name in LEVELS}
        found |= {n: Level(reason="not in --levels") for n in LEVELS if n not in self.plan.levels}
        found |= {n: t.tally.level(t.varied) for n, t in self._tried.items() if t.tally.tries}
        return Levels(**{str(name): level for name, level in (found | self._untested).items()})

    def run(self) -> None:
        wanted, built = self.plan.levels, self.trial.built
        if any(level in wanted for level in BATCH_LEVELS):
            self.batching = self._batching()
        self._calls()
        if "process" in wanted or ("build" in wanted and built.build.tunes_at_load):
            self._processes()
        if "concurrency" in wanted:
            with self._unless_it_fails("concurrency"):
                self._together()
        if self.batching:
            self._batches(self.batching)
        if "build" in wanted and built.model.kind == "engine":
            self._skip(["build"], "an engine is one build")
        elif "build" in wanted and built.build.tunes_at_load and not built.build.tunes_at_build:
            self._tried["build"] = self._tried["process"]._replace(varied="a build a process")
        elif "build" in wanted:
            self._builds()

    def _skip(self, names: Collection[LevelName], reason: str, *, applies: bool = False) -> None:
        asked = (name for name in names if name in self.plan.levels)
        self._untested |= {name: Level(applies=applies, reason=reason) for name in asked}

    @contextmanager
    def _unless_it_fails(self, *names: LevelName) -> Iterator[None]:
        """A model need not take other batches or threads, and its other levels still count."""
        try:
            yield
        except SteadyrtError as error:
            self._skip(names, str(error), applies=True)

    def _begin(self, name: LevelName, varied: str, trial: Trial | None = None) -> Tally:
        self._tried[name] = _Tried(Tally(), varied, (trial or self.trial,) * 2)
        return self._tried[name].tally

    def _note_calls(self, calls: Tally, trial: Trial) -> None:
        tried = self._tried["call"]
        if calls.witness and not tried.tally.witness:
            self._tried["call"] = tried._replace(trials=(trial, trial))
        tried.tally.include(calls)

    def _calls(self) -> None:
        self._status("calling again and again")
        job = partial(tries.call_again, self.samples, self.plan.effort)
        self.baseline = in_fresh_process(self.trial, "The first run", job)
        if not any(self.baseline.outputs):
            raise InputError(f"{self.trial.built.model.name} gives no tensor that can be compared.")
        self._begin("call", "calls").include(self.baseline.calls)

    def _one_more(self, tally: Tally, trial: Trial, what: str) -> None:
        """A process is one try, however many samples it runs."""
        job = partial(tries.compute, self.samples, self._tolerance)
        outputs, calls = in_fresh_process(trial, what, job)
        self._note_calls(calls, trial)
        pairs = zip(self.baseline.outputs, outputs, strict=True)
        found = [differences(*pair, self._tolerance) for pair in pairs]
        at = next((at for at, some in enumerate(found) if some), 0)
        # Seeded random numbers start alike in every process, and only its later calls differ.
        tally.add(worst(sum(found, calls.differences)), Query(self.samples[at]))

    def _processes(self) -> None:
        tally = self._begin("process", "processes")
        build = self.trial.built.build
        count = max(self.plan.runs, self.plan.builds if build.tunes_at_load else 0)
        for number in range(2, count + 1):
            self._status(f"process {number} of {count}")
            self._one_more(tally, self.trial, f"Run {number}")

    def _together(self) -> None:
        varied = f"{self.plan.lanes} {self.baseline.survey.lanes}"
        self._status(f"calling from {varied} at once")
        job = partial(tries.call_together, self.samples, self.plan.lanes, self.plan.effort)
        tally, calls = in_fresh_process(self.trial, f"The run on {varied}", job)
        self._begin("concurrency", varied).include(tally)
        self._note_calls(calls, self.trial)

    def _builds(self) -> None:
        tally, first = self._begin("build", "builds"), self.trial.built.build
        for number in range(2, self.plan.builds + 1):
            label, before = f"build {number} of {self.plan.builds}", tally.witness
            with ExitStack() as stack:
                trial = stack.enter_context(self.building(self.trial.request, label))
                self.weights_differ |= trial.built.build.weights_sha256 != first.weights_sha256
                self._one_more(tally, trial, f"The run of {label}")
                if tally.witness is not before:
                    self._tried["build"] = _Tried(tally, "builds", (self.trial, trial))
                    a, b = (recorded_layers(build, "") for build in (first, trial.built.build))
                    self.changed_tactics = diff_builds(a, b).changed if a and b else []
                if any(trial in tried.trials for tried in self._tried.values()):
                    self._stack.push(stack.pop_all())

    def building(self, request: Request, label: str) -> AbstractContextManager[Trial]:
        return start_trial(request, lambda _: self._status(label), label.capitalize())

    def _batching(self) -> Batching | None:
        try:
            batching = find_batching(self.trial.built.specs, self.samples[0], self.plan.batch_axis)
        except NoBatch as why:
            self._skip(BATCH_LEVELS, str(why))
            return None
        if odd := [n for n in self.plan.batch_sizes if not batching.low <= n <= batching.high]:
            raise InputError(
                f"--batch-sizes has {odd[0]}, and the model takes from {batching.low} to "
                f"{batching.high}."
            )
        return batching

    def _batches(self, batching: Batching) -> None:
        bases = [batching.base(sample) for sample in self.samples[:_BATCHED_SAMPLES]]
        size, asked = batching.size(bases[0]), self.plan.batch_sizes
        sizes = batching.other_sizes(size, asked)
        results: list[tuple[Trial, tries.BatchTries]] = []

        def attempt(trial: Trial, sizes: list[int] | None) -> None:
            self._status("moving rows" if sizes is None else "changing the batch's size")
            job = partial(tries.rearrange, bases, batching, sizes, self._tolerance)
            results.append((trial, result := in_fresh_process(trial, "The run of batches", job)))
            self._note_calls(result.calls, trial)
            self.without_rows |= result.without_rows

        trial, wide = self.trial, self.baseline.survey.any_shape
        with self._unless_it_fails(*BATCH_LEVELS):
            if not wide and size != batching.size(self.samples[0]):
                trial, wide = self._widened(batching, bases), True
            # Whether rows leak decides what the other two levels mean.
            attempt(trial, None)
            if self.without_rows >= self.baseline.outputs[0].keys():
                return self._skip(BATCH_LEVELS, "no output has a row for each request")
            if not sizes:
                self._skip(["batch_size"], f"the batch is fixed at {size}")
            elif "batch_size" in self.plan.levels:
                with self._unless_it_fails("batch_size"):
                    attempt(trial if wide else self._widened(batching, bases), asked)
        return self._tally_batches(results, size, sizes)

    def _tally_batches(
        self, results: list[tuple[Trial, tries.BatchTries]], size: int, sizes: list[int]
    ) -> None:
        varied = {"batch_size": f"{', '.join(map(str, sizes))} against {size}"}
        for trial, result in results:
            for level, found, queries in result.tries:
                if level not in self._tried:
                    self._begin(level, varied.get(level, f"in batches of {size}"), trial)
                kept = [one for one in found if one.output not in self.without_rows]
                self._tried[level].tally.add(kept, *queries)
        if results and "batch_neighbours" not in self._tried:
            self._skip(["batch_neighbours"], "the inputs' values are all alike", applies=True)
        if results and self.without_rows >= self.baseline.outputs[0].keys():
            self._skip(BATCH_LEVELS, "no output has a row for each request")

    def _widened(self, batching: Batching, bases: list[Tensors]) -> Trial:
        """One more engine, whose profile spans the sizes and is tuned for the base batch."""
        others = [p.other for base in bases for p in batching.resizes(base, self.plan.batch_sizes)]
        request = self.trial.request.on_samples([*others, *bases * len(others)])
        return self._stack.enter_context(self.building(request, "a build for other batch sizes"))

    def calls_to_see(self, name: LevelName) -> int:
        """Enough that a difference as rare as this level's is almost sure to come again."""
        tally = self._tried[name].tally
        return max(self.plan.effort.calls, _SIGHTINGS * tally.tries // tally.differing)

    def locate(self, name: LevelName) -> Location:
        tally, _, (a, b) = self._tried[name]
        witness, survey = tally.witness, self.baseline.survey
        assert witness
        if name != "build":
            # Within one build, a difference outlives a change of tactics.
            survey = survey._replace(layer_outputs=None)

        def look(expose: list[str]) -> Glimpse:
            self._status(f"looking for the first layer that differs by {name.replace('_', ' ')}")
            if name not in ("process", "build"):
                lanes = self.plan.lanes if name == "concurrency" else 1
                calls = 1 if name in BATCH_LEVELS else self.calls_to_see(name)
                job = partial(look_at_both, witness, expose, lanes, calls)
                return in_fresh_process(a, "A look", job)
            one = partial(look_at_one, witness.a, expose, name == "build")
            first = in_fresh_process(a, "A look", one)
            by_process = name == "process" or a.built.build.tunes_at_load
            for _ in range(self.plan.runs if by_process else 1):
                glimpse = compare_views(first, in_fresh_process(b, "A look", one))
                if glimpse.shows(witness.outputs):
                    break
            if survey.layer_outputs is not None and glimpse.unchanged is False:
                raise RunError("it changed the builds' own bits, so it would show other builds")
            return glimpse

        return locate(survey, witness.outputs, look)
