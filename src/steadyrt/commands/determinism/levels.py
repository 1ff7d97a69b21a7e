"""Runs the trials of one model, and varies one level at a time."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from msgspec import structs

from steadyrt.analysis import output_checks
from steadyrt.analysis.diff.layer_changes import diff_builds
from steadyrt.backends.protocol import read_samples
from steadyrt.backends.registry import backend_class
from steadyrt.commands.determinism import capture, findings, trials
from steadyrt.commands.determinism.api import DeterminismConfig
from steadyrt.commands.determinism.batches import Batching, BatchTrial, find_batching, run_batches
from steadyrt.commands.determinism.locate import locate
from steadyrt.commands.determinism.tally import Counterexample, Query, Tally
from steadyrt.cores import usual_threads
from steadyrt.errors import InputError, RunError, SteadyrtError
from steadyrt.formats.builds.layer_info import recorded_layers
from steadyrt.formats.tensor_spec import is_floating, non_finite_in
from steadyrt.records.bench import Stop
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import (
    ANY_REQUEST,
    BATCH_LEVELS,
    LEVELS,
    NOT_ASKED,
    Determinism,
    Level,
    LevelName,
    Levels,
    Location,
)
from steadyrt.runner.building import build_model
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.jobs import Request
from steadyrt.runner.worker_context import in_fresh_process
from steadyrt.stats.differences import differences, worst

_NOT_REACHED = "the command stopped before it"
_BATCHED_SAMPLES, _EXPECTED_OCCURRENCES = 4, 10


class LevelRunner:
    baseline: trials.Baseline
    record: Determinism

    def __init__(
        self,
        built: BuiltModel,
        config: DeterminismConfig,
        stack: ExitStack,
        status: Callable[[str], None],
    ) -> None:
        """`config.levels` names each level to test. `stack` keeps the builds for `locate`."""
        self.built, self.config, self._stack, self.status = built, config, stack, status
        self.samples = read_samples(built.result.task)[: config.samples]
        self.tolerance = config.accuracy.tolerance
        self._batching: Batching | None = None
        self.uncompared: dict[str, str] = {}
        """The outputs that no level can compare, each with the reason."""
        no_machine = Level(applies=False, reason="it needs --against or --devices")
        self.machine = Level(reason=_NOT_REACHED) if config.against else no_machine
        self.locations: dict[LevelName, Location] = {}
        self._tallies = defaultdict[LevelName, Tally](Tally)
        self._varied: dict[str, str] = {"call": "calls", "process": "processes", "build": "builds"}
        self._skipped: dict[LevelName, Level] = {}
        self._builds: dict[LevelName, BuiltModel] = {}
        """The build on which each level's counterexample was found."""

    def levels(self) -> Levels:
        """Return the results so far. They still have to be judged."""
        wanted = self.config.levels
        found = {n: Level(reason=_NOT_REACHED if n in wanted else NOT_ASKED) for n in LEVELS}
        for name, tally in self._tallies.items():
            if tally.tries:
                found[name] = tally.level(self._varied[name], self.uncompared)
        found |= {**self._skipped, "machine": self.machine}
        located = {n: structs.replace(found[n], location=self.locations.get(n)) for n in LEVELS}
        return Levels(**{str(name): level for name, level in located.items()})

    def start(self) -> None:
        """Run the call level, which gives the `baseline` and the `record`, unless that is done."""
        if "call" in self._tallies:
            return
        self.baseline = self._run_baseline()
        outputs, model = self.baseline.outputs, self.built.model.name
        if not any(outputs):
            raise InputError(f"{model} gives no output that can be compared.")
        blank = output_checks.without_values(outputs)
        is_all_blank = all(sample.keys() <= blank.keys() for sample in outputs)
        if is_all_blank and not (self.baseline.calls.differing or self.built.request.sources):
            name, why = next(iter(blank.items()))
            raise InputError(
                f"{model} gives nothing to compare for these generated inputs ({name}: {why}). "
                "Pass real --inputs."
            )
        unread = self.baseline.survey.unread_outputs
        self.uncompared = blank | dict.fromkeys(unread, output_checks.UNREAD)
        rounded = dict.fromkeys(self.built.build.rounded_outputs, output_checks.ROUNDED)
        self.uncompared = rounded | self.uncompared
        self._include("call", self.baseline.calls, self.built)
        self.record = self._first_record()

    def _run_baseline(self) -> trials.Baseline:
        config, specs = self.config, self.built.result.specs
        if any(level in config.levels for level in BATCH_LEVELS):
            batching = find_batching(specs, self.samples[0], config.batch_axis, config.batch_sizes)
            if isinstance(batching, str):
                self._skip(BATCH_LEVELS, batching)
            else:
                self._batching = batching
        self.status("repeating calls")
        job = partial(trials.run_baseline, self.samples, config)
        return in_fresh_process(self.built, "The first run", job)

    def _first_record(self) -> Determinism:
        built, baseline = self.built, self.baseline
        outputs = dict.fromkeys(name for sample in baseline.outputs for name in sample)
        non_finite = {name for sample in baseline.outputs for name in non_finite_in(sample)}
        non_finite -= {*baseline.unwritten, *self.uncompared}
        return Determinism(
            model=built.model,
            levels=self.levels(),
            precision=baseline.survey.precision,
            samples=len(self.samples),
            outputs=[name for name in outputs if name not in self.uncompared],
            unwritten=baseline.unwritten,
            hazards=baseline.survey.hazards,
            stop=Stop("runs", 0.0),
            build=built.build,
            options=built.request.options,
            environment=built.environment,
            findings=[findings.non_finite(sorted(non_finite))] if non_finite else [],
        )

    def run(self) -> None:
        wanted, build = self.config.levels, self.built.build
        self.start()
        if "process" in wanted or ("build" in wanted and build.tunes_at_load):
            self._vary_process()
        self._vary_queries()
        if "build" in wanted and self.built.model.kind == "engine":
            self._skip(["build"], "an engine is one build")
        elif "build" in wanted and build.is_program and build.tunes_at_load:
            self._skip(["build"], "the program wrote no cache")
        elif "build" in wanted and build.tunes_at_load and not build.tunes_at_build:
            self._varied["build"] = "one build per process"
            self._include("build", self._tallies["process"], self.built)
        elif "build" in wanted:
            self._vary_build()

    def _vary_queries(self) -> None:
        """Run the levels that change how a loaded model is called."""
        if "concurrency" in self.config.levels:
            with self._skip_on_error("concurrency"):
                self._vary_concurrency()
        if "threads" in self.config.levels:
            with self._skip_on_error("threads"):
                self._vary_threads()
        if self._batching:
            with self._skip_on_error(*BATCH_LEVELS):
                self._vary_batch(self._batching)

    def _skip(self, names: Collection[LevelName], reason: str, *, applies: bool = False) -> None:
        wanted = (name for name in names if name in self.config.levels)
        self._skipped |= {name: Level(applies=applies, reason=reason) for name in wanted}

    @contextmanager
    def _skip_on_error(self, *names: LevelName) -> Iterator[None]:
        """Skip these levels after an error. A model need not take other batches or threads."""
        try:
            yield
        except SteadyrtError as error:
            self._skip(names, str(error), applies=True)

    def _include(self, name: LevelName, tally: Tally, built: BuiltModel) -> None:
        self._tallies[name].include(tally)
        if tally.counterexample:
            self._builds.setdefault(name, built)

    def with_options(self, values: dict[str, Any]) -> Request:
        """Return the request for a build with these options changed, and without a lock."""
        request = self.built.request
        return request._replace(options=structs.replace(request.options, **values), locked=None)

    @contextmanager
    def rebuild(self, request: Request, label: str) -> Iterator[BuiltModel]:
        """Make another build. Remove it after the block, unless a counterexample needs it."""
        with ExitStack() as stack:
            building = build_model(request, lambda _: self.status(label), label.capitalize())
            yield (built := stack.enter_context(building))
            if built in self._builds.values():
                self._stack.push(stack.pop_all())

    def run_process(
        self, built: BuiltModel, what: str, first_sample: Tensors | None = None
    ) -> trials.ProcessResult:
        job = partial(trials.run_samples, self.samples, first_sample, self.config)
        return in_fresh_process(built, what, job)

    def _process_trial(
        self, name: LevelName, built: BuiltModel, what: str, first_sample: Tensors | None = None
    ) -> int | None:
        """Count a fresh process as one trial of the level. Return its number of threads."""
        outputs, calls, threads = self.run_process(built, what, first_sample)
        if name != "threads":  # Calls on other threads say nothing about the user's own setting.
            self._include("call", calls, built)
        pairs = zip(self.baseline.outputs, outputs, strict=True)
        found = [differences(*pair, self.tolerance) for pair in pairs]
        sample = self.samples[next((index for index, some in enumerate(found) if some), 0)]
        a = Query(sample, first_sample=self.samples[0] if first_sample else None)
        b, tally = Query(sample, first_sample=first_sample), self._tallies[name]
        # Seeded random numbers start alike in every process, and only its later calls differ.
        tally.add(worst(sum(found, calls.differences)), a, b)
        if tally.counterexample and tally.counterexample.b is b:
            self._builds[name] = built
        return threads

    def _vary_process(self) -> None:
        count = max(self.config.runs, self.config.builds if self.built.build.tunes_at_load else 0)
        for number in range(2, count + 1):
            self.status(f"process {number} of {count}")
            first_sample = _halved(self.samples[(number - 1) % len(self.samples)])
            self._process_trial("process", self.built, f"Run {number}", first_sample)

    @property
    def threads(self) -> int | None:
        """The threads per operator. None on a GPU, or if the backend has no such option."""
        result = self.built.result
        if result.build.device or "threads" not in backend_class(result.backend).OPTIONS:
            return None
        return self.baseline.threads or self.built.request.options.threads or usual_threads()

    def _vary_threads(self) -> None:
        if not self.threads:
            why = "it runs on a GPU" if self.built.build.device else "it takes no --threads"
            return self._skip(["threads"], why)
        if self.built.build.tunes_at_build:
            return self._skip(["threads"], "each thread count is another tuned build")
        counts = sorted({1, 2, usual_threads()} - {self.threads})
        self._varied["threads"] = f"{', '.join(map(str, counts))} against {self.threads}"
        for count in counts:
            label = f"a build with --threads {count}"
            with self.rebuild(self.with_options({"threads": count}), label) as built:
                threads = self._process_trial("threads", built, f"The run of {label}")
            if threads not in (None, count):
                return self._skip(["threads"], "the model sets its own thread count")
        return None

    def _vary_concurrency(self) -> None:
        varied = f"{self.config.concurrency} {self.baseline.survey.lanes}"
        self._varied["concurrency"] = varied
        self.status(f"calling from {varied} at once")
        job = partial(trials.run_concurrently, self.samples, self.config)
        tally, calls = in_fresh_process(self.built, f"The run on {varied}", job)
        self._include("concurrency", tally, self.built)
        self._include("call", calls, self.built)

    def _vary_build(self) -> None:
        first = self.built.build
        for number in range(2, self.config.builds + 1):
            label = f"build {number} of {self.config.builds}"
            with self.rebuild(self.built.request, label) as built:
                if built.build.weights_sha256 != first.weights_sha256:
                    self.record.findings.append(findings.WEIGHTS_DIFFER)
                self._process_trial("build", built, f"The run of {label}")
            if self._builds.get("build") is built:
                a, b = (recorded_layers(build, "") for build in (first, built.build))
                self.record.changed_tactics = diff_builds(a, b).changed if a and b else []

    def _vary_batch(self, batching: Batching) -> None:
        bases = [batching.base(sample) for sample in self.samples[:_BATCHED_SAMPLES]]
        size, outputs = batching.size(bases[0]), self.baseline.outputs[0].keys()
        sizes, results, without_rows = batching.other_sizes(size), list[BatchTrial](), set[str]()

        def run(built: BuiltModel, *, resize: bool) -> None:
            self.status("changing the batch size" if resize else "moving rows")
            job = partial(run_batches, bases, batching, resize, self.config)
            found, calls = in_fresh_process(built, "The run of batches", job)
            self._include("call", calls, built)
            self._builds |= {trial.level: built for trial in found}
            without_rows.update(*(trial.without_rows for trial in found))
            results.extend(found)

        def build_for_all_sizes() -> BuiltModel:
            """Return an engine whose profile spans the sizes, and is tuned for the base batch."""
            others = [other for base in bases for _, other, *_ in batching.size_changes(base)]
            request = self.built.request.on_samples([*others, *bases * len(others)])
            return self._stack.enter_context(self.rebuild(request, "a build for other batch sizes"))

        built, takes_all_sizes = self.built, self.baseline.survey.any_shape
        if not takes_all_sizes and size != batching.size(self.samples[0]):
            built, takes_all_sizes = build_for_all_sizes(), True
        # This always runs: whether rows affect each other decides what the other two levels mean.
        run(built, resize=False)
        if not sizes:
            self._skip(["batch_size"], f"the batch is fixed at {size}")
        elif "batch_size" in self.config.levels and outputs - without_rows:
            with self._skip_on_error("batch_size"):
                run(built if takes_all_sizes else build_for_all_sizes(), resize=True)
        if not outputs - without_rows:
            return self._skip(BATCH_LEVELS, "no output has a part for each request", applies=True)
        self._varied |= dict.fromkeys(BATCH_LEVELS, f"in batches of {size}")
        self._varied["batch_size"] = f"{', '.join(map(str, sizes))} against {size}"
        self.record.batch_axes, self.record.batch_assumed = batching.axes, batching.assumed
        for level, found, a, b, changed, _ in results:
            tally = self._tallies[level]
            tally.add([one for one in found if one.output not in without_rows], a, b)
            # An output that is the same for every batch needs no rows.
            tally.uncompared |= dict.fromkeys(sorted(changed & without_rows), output_checks.NO_ROWS)
        if "batch_neighbours" not in self._tallies:
            self._skip(["batch_neighbours"], "the inputs' values are all equal", applies=True)
        return None

    def calls_to_reproduce(self, name: LevelName) -> int:
        """Return enough calls that a difference as rare as this level's almost surely recurs."""
        tally = self._tallies[name]
        return max(
            self.config.call_limits[0], _EXPECTED_OCCURRENCES * tally.tries // tally.differing
        )

    def locate(self, name: LevelName) -> Location:
        """Find the first layer that differs in this level's counterexample."""
        example, built = self._tallies[name].counterexample, self._builds[name]
        assert example
        (a, b, outputs), survey = example, self.baseline.survey
        if a.row and b.row and a.row[0] == b.row[0]:
            outputs = [output.replace(f".{ANY_REQUEST}", f".{a.row[0]}") for output in outputs]
        if name != "build":
            # Within one build, the difference remains even if a capture changes the tactics.
            survey = survey._replace(layer_outputs=None)

        def compare(expose: list[str]) -> capture.TensorDiff:
            self.status(f"looking for the first layer that differs by {name.replace('_', ' ')}")
            if name not in ("process", "threads", "build"):
                lanes = self.config.concurrency if name == "concurrency" else 1
                calls = 1 if name in BATCH_LEVELS else self.calls_to_reproduce(name)
                pair = Counterexample(a, b, outputs)
                job = partial(capture.capture_pair, pair, expose, lanes, calls)
                return in_fresh_process(built, "A capture", job)
            first = capture.capture_one(self.built, a, expose, any_order=name == "build")
            for _ in range(
                self.config.runs if name == "process" or built.build.tunes_at_load else 1
            ):
                second = capture.capture_one(built, b, expose, any_order=name == "build")
                if (diff := capture.compare_captures(first, second)).any_differs(outputs):
                    break
            if survey.layer_outputs is not None and diff.unchanged is False:
                raise RunError("it changed the builds' output bits, so it would show other builds")
            return diff

        return locate(survey, outputs, compare)


def _halved(sample: Tensors) -> Tensors:
    """Return other data of another scale. Vectors stay the same, since they may contain sizes."""
    data = {name: v for name, v in sample.items() if is_floating(v.dtype) and v.ndim > 1}
    return sample | {name: (values * 0.5).astype(values.dtype) for name, values in data.items()}
