"""One model's levels, each varied alone."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from msgspec import structs

from steadyrt.analysis import output_checks
from steadyrt.analysis.diff.assemble import diff_builds
from steadyrt.backends.protocol import read_samples
from steadyrt.backends.registry import backend_class
from steadyrt.commands.determinism import trials as tries
from steadyrt.commands.determinism.batches import Batching, NoBatch, find_batching
from steadyrt.commands.determinism.capture import (
    TensorDiff,
    compare_views,
    look_at_both,
    look_at_one,
)
from steadyrt.commands.determinism.locate import locate
from steadyrt.commands.determinism.tally import Query, Tally
from steadyrt.cores import usual_threads
from steadyrt.errors import InputError, RunError, SteadyrtError
from steadyrt.formats.builds.layer_info import recorded_layers
from steadyrt.formats.tensor_spec import is_floating
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import (
    ANY_REQUEST,
    BATCH_LEVELS,
    LEVELS,
    NOT_ASKED,
    Level,
    LevelName,
    Levels,
    Location,
)
from steadyrt.records.diff import Change
from steadyrt.runner.built_model import BuiltModel, Request, build_model
from steadyrt.runner.worker_context import in_fresh_process
from steadyrt.stats.differences import differences, worst

_BATCHED_SAMPLES, _SIGHTINGS = 4, 10
_NO_ROWS = "no output has a part for each request"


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
    built_models: tuple[BuiltModel, BuiltModel]
    """Those of the witness's two queries."""


def _halved(sample: Tensors) -> Tensors:
    """Other data of another scale. Vectors stay as they are, since they may hold sizes."""
    data = {name: v for name, v in sample.items() if is_floating(v.dtype) and v.ndim > 1}
    return sample | {name: (values * 0.5).astype(values.dtype) for name, values in data.items()}


class Study:
    baseline: tries.Baseline

    def __init__(
        self, built: BuiltModel, plan: Plan, stack: ExitStack, status: Callable[[str], None]
    ) -> None:
        """Further builds last as long as `stack`."""
        self.built, self.plan, self._stack, self._status = built, plan, stack, status
        self.samples = read_samples(built.result.task)[: plan.samples]
        self._tolerance = plan.effort.tolerance
        self._tried: dict[LevelName, _Tried] = {}
        self._untested: dict[LevelName, Level] = {}
        self.batching: Batching | None = None
        self.uncompared: dict[str, str] = {}
        """The outputs that no level can compare, each with the reason."""
        self._without_rows: set[str] = set()
        self._first_query: Tensors | None = None
        """Of the process with the largest difference."""
        self.changed_tactics: list[Change] = []
        self.weights_differ = False

    def count_levels(self) -> int:
        return len(self._tried)

    def levels(self) -> Levels:
        """As far as they have been tried."""
        found = {name: Level(reason="it was not reached") for name in LEVELS}
        found |= {n: Level(reason=NOT_ASKED) for n in LEVELS if n not in self.plan.levels}
        tried = {name: one for name, one in self._tried.items() if one.tally.tries}
        found |= {name: t.tally.level(t.varied, self.uncompared) for name, t in tried.items()}
        return Levels(**{str(name): level for name, level in (found | self._untested).items()})

    def start(self) -> None:
        """Makes the `baseline`, if there is none yet."""
        if "call" not in self._tried:
            if any(level in self.plan.levels for level in BATCH_LEVELS):
                self.batching = self._batching()
            self._calls()

    def run(self) -> None:
        wanted, result = self.plan.levels, self.built.result
        self.start()
        if "process" in wanted or ("build" in wanted and result.build.tunes_at_load):
            self._processes()
        if "concurrency" in wanted:
            with self._unless_it_fails("concurrency"):
                self._together()
        if "threads" in wanted:
            with self._unless_it_fails("threads"):
                self._thread_counts()
        if self.batching:
            self._batches(self.batching)
        if "build" in wanted and result.model.kind == "engine":
            self._skip(["build"], "an engine is one build")
        elif "build" in wanted and result.build.tunes_at_load and not result.build.tunes_at_build:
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

    def _begin(self, name: LevelName, varied: str, built: BuiltModel | None = None) -> Tally:
        self._tried[name] = _Tried(Tally(), varied, (built or self.built,) * 2)
        return self._tried[name].tally

    def _note_calls(self, calls: Tally, built: BuiltModel) -> None:
        tried = self._tried["call"]
        if calls.witness and not tried.tally.witness:
            self._tried["call"] = tried._replace(built_models=(built, built))
        tried.tally.include(calls)

    def _calls(self) -> None:
        self._status("calling again and again")
        job = partial(tries.call_again, self.samples, self.plan.effort)
        self.baseline = in_fresh_process(self.built, "The first run", job)
        outputs, model = self.baseline.outputs, self.built.model.name
        if not any(outputs):
            raise InputError(f"{model} gives no output that can be compared.")
        blank, differs = output_checks.without_values(outputs), self.baseline.calls.differing
        if all(one.keys() <= blank.keys() for one in outputs) and not (
            differs or self.built.request.sources
        ):
            name, why = next(iter(blank.items()))
            raise InputError(
                f"{model} gives nothing to compare for these made-up inputs ({name}: {why}). "
                "Pass real --inputs."
            )
        unread = self.baseline.survey.unread_outputs
        self.uncompared = blank | dict.fromkeys(unread, output_checks.UNREAD)
        self._begin("call", "calls").include(self.baseline.calls)

    def compute(self, built: BuiltModel, what: str, first: Tensors | None = None) -> tries.Computed:
        job = partial(tries.compute, self.samples, self._tolerance)
        return in_fresh_process(built, what, partial(tries.after_query, first, job))

    def _one_more(
        self, tally: Tally, built: BuiltModel, what: str, first: Tensors | None = None
    ) -> None:
        computed = self.compute(built, what, first)
        self._note_calls(computed.calls, built)
        self._add_process(tally, computed)

    def _add_process(self, tally: Tally, computed: tries.Computed) -> None:
        """A process is one try, however many samples it runs."""
        outputs, calls, _ = computed
        pairs = zip(self.baseline.outputs, outputs, strict=True)
        found = [differences(*pair, self._tolerance) for pair in pairs]
        at = next((at for at, some in enumerate(found) if some), 0)
        # Seeded random numbers start alike in every process, and only its later calls differ.
        tally.add(worst(sum(found, calls.differences)), Query(self.samples[at]))

    def _processes(self) -> None:
        tally = self._begin("process", "processes")
        build = self.built.build
        count = max(self.plan.runs, self.plan.builds if build.tunes_at_load else 0)
        for number in range(2, count + 1):
            self._status(f"process {number} of {count}")
            first, before = _halved(self.samples[(number - 1) % len(self.samples)]), tally.witness
            self._one_more(tally, self.built, f"Run {number}", first)
            if tally.witness is not before:
                self._first_query = first

    @property
    def threads(self) -> int | None:
        """Within an operator. None on a GPU, or where the backend has no such option."""
        result = self.built.result
        if result.build.device or "threads" not in backend_class(result.backend).OPTIONS:
            return None
        return self.baseline.threads or self.built.request.options.threads or usual_threads()

    def _thread_counts(self) -> None:
        if not (own := self.threads):
            why = "it runs on a GPU" if self.built.build.device else "it takes no --threads"
            return self._skip(["threads"], why)
        if self.built.build.tunes_at_build:
            return self._skip(["threads"], "each number of them is another tuned build")
        counts, request = sorted({1, 2, usual_threads()} - {own}), self.built.request
        varied = f"{', '.join(map(str, counts))} against {own}"
        tally = self._begin("threads", varied)
        for count in counts:
            options, before = structs.replace(request.options, threads=count), tally.witness
            label = f"a build with --threads {count}"
            with ExitStack() as stack:
                changed = request._replace(options=options, locked=None)
                built = stack.enter_context(self.building(changed, label))
                computed = self.compute(built, f"The run of {label}")
                if computed.threads not in (None, count):
                    return self._skip(["threads"], "the model sets their number itself")
                # Calls that differ only on these threads say nothing against the user's own.
                self._add_process(tally, computed)
                if tally.witness is not before:
                    self._tried["threads"] = _Tried(tally, varied, (self.built, built))
                    self._stack.push(stack.pop_all())
        return None

    def _together(self) -> None:
        varied = f"{self.plan.lanes} {self.baseline.survey.lanes}"
        self._status(f"calling from {varied} at once")
        job = partial(tries.call_together, self.samples, self.plan.lanes, self.plan.effort)
        tally, calls = in_fresh_process(self.built, f"The run on {varied}", job)
        self._begin("concurrency", varied).include(tally)
        self._note_calls(calls, self.built)

    def _builds(self) -> None:
        tally, first = self._begin("build", "builds"), self.built.build
        for number in range(2, self.plan.builds + 1):
            label, before = f"build {number} of {self.plan.builds}", tally.witness
            with ExitStack() as stack:
                built = stack.enter_context(self.building(self.built.request, label))
                self.weights_differ |= built.build.weights_sha256 != first.weights_sha256
                self._one_more(tally, built, f"The run of {label}")
                if tally.witness is not before:
                    self._tried["build"] = _Tried(tally, "builds", (self.built, built))
                    a, b = (recorded_layers(build, "") for build in (first, built.build))
                    self.changed_tactics = diff_builds(a, b).changed if a and b else []
                if any(built in tried.built_models for tried in self._tried.values()):
                    self._stack.push(stack.pop_all())

    def building(self, request: Request, label: str) -> AbstractContextManager[BuiltModel]:
        return build_model(request, lambda _: self._status(label), label.capitalize())

    def _batching(self) -> Batching | None:
        try:
            batching = find_batching(self.built.result.specs, self.samples[0], self.plan.batch_axis)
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
        results: list[tuple[BuiltModel, tries.BatchTries]] = []

        def attempt(built: BuiltModel, sizes: list[int] | None) -> None:
            self._status("moving rows" if sizes is None else "changing the batch's size")
            job = partial(tries.rearrange, bases, batching, sizes, self._tolerance)
            results.append((built, result := in_fresh_process(built, "The run of batches", job)))
            self._note_calls(result.calls, built)
            self._without_rows |= result.without_rows

        built, wide = self.built, self.baseline.survey.any_shape
        with self._unless_it_fails(*BATCH_LEVELS):
            if not wide and size != batching.size(self.samples[0]):
                built, wide = self._widened(batching, bases), True
            # Whether rows leak decides what the other two levels mean.
            attempt(built, None)
            if self._without_rows >= self.baseline.outputs[0].keys():
                return self._skip(BATCH_LEVELS, _NO_ROWS, applies=True)
            if not sizes:
                self._skip(["batch_size"], f"the batch is fixed at {size}")
            elif "batch_size" in self.plan.levels:
                with self._unless_it_fails("batch_size"):
                    attempt(built if wide else self._widened(batching, bases), asked)
        return self._tally_batches(results, size, sizes)

    def _tally_batches(
        self, results: list[tuple[BuiltModel, tries.BatchTries]], size: int, sizes: list[int]
    ) -> None:
        varied = {"batch_size": f"{', '.join(map(str, sizes))} against {size}"}
        for built, result in results:
            for level, found, queries, changed in result.tries:
                if level not in self._tried:
                    self._begin(level, varied.get(level, f"in batches of {size}"), built)
                tally = self._tried[level].tally
                tally.add([one for one in found if one.output not in self._without_rows], *queries)
                # One that is the same for every batch needs no rows.
                for name in sorted(changed & self._without_rows):
                    tally.uncompared[name] = output_checks.NO_ROWS
        if results and "batch_neighbours" not in self._tried:
            self._skip(["batch_neighbours"], "the inputs' values are all alike", applies=True)
        if results and self._without_rows >= self.baseline.outputs[0].keys():
            self._skip(BATCH_LEVELS, _NO_ROWS, applies=True)

    def _widened(self, batching: Batching, bases: list[Tensors]) -> BuiltModel:
        """One more engine, whose profile spans the sizes and is tuned for the base batch."""
        others = [p.other for base in bases for p in batching.resizes(base, self.plan.batch_sizes)]
        request = self.built.request.on_samples([*others, *bases * len(others)])
        return self._stack.enter_context(self.building(request, "a build for other batch sizes"))

    def calls_to_see(self, name: LevelName) -> int:
        """Enough that a difference as rare as this level's is almost sure to come again."""
        tally = self._tried[name].tally
        return max(self.plan.effort.calls, _SIGHTINGS * tally.tries // tally.differing)

    def locate(self, name: LevelName) -> Location:
        tally, _, (a, b) = self._tried[name]
        witness, survey = tally.witness, self.baseline.survey
        assert witness
        if witness.a.row and witness.b.row and witness.a.row[0] == witness.b.row[0]:
            place = f".{witness.a.row[0]}"
            own = [output.replace(f".{ANY_REQUEST}", place) for output in witness.outputs]
            witness = witness._replace(outputs=own)
        if name != "build":
            # Within one build, a difference outlives a change of tactics.
            survey = survey._replace(layer_outputs=None)

        def look(expose: list[str]) -> TensorDiff:
            self._status(f"looking for the first layer that differs by {name.replace('_', ' ')}")
            if name not in ("process", "threads", "build"):
                lanes = self.plan.lanes if name == "concurrency" else 1
                calls = 1 if name in BATCH_LEVELS else self.calls_to_see(name)
                job = partial(look_at_both, witness, expose, lanes, calls)
                return in_fresh_process(a, "A look", job)
            one = partial(look_at_one, witness.a, expose, name == "build")
            starts = (self.samples[0], self._first_query) if name == "process" else (None, None)
            jobs = [partial(tries.after_query, sample, one) for sample in starts]
            first = in_fresh_process(a, "A look", jobs[0])
            by_process = name == "process" or a.build.tunes_at_load
            for _ in range(self.plan.runs if by_process else 1):
                glimpse = compare_views(first, in_fresh_process(b, "A look", jobs[1]))
                if glimpse.shows(witness.outputs):
                    break
            if survey.layer_outputs is not None and glimpse.unchanged is False:
                raise RunError("it changed the builds' own bits, so it would show other builds")
            return glimpse

        return locate(survey, witness.outputs, look)
