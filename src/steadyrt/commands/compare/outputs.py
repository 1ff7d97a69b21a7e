"""Runs the sides on the same input values, and compares their outputs. Nothing is timed then."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import structs

from steadyrt.analysis.output_checks import difference_size
from steadyrt.backends.probing import narrowest_precision
from steadyrt.backends.protocol import read_samples
from steadyrt.commands.compare.api import CompareConfig
from steadyrt.commands.compare.differences import is_generated
from steadyrt.commands.compare.disagreement import relative_errors
from steadyrt.errors import InputError, SteadyrtError
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.records.accuracy import Accuracy
from steadyrt.records.columns import Tensors
from steadyrt.records.comparison import OutputCheck, Side
from steadyrt.records.finding import first_names
from steadyrt.records.options import LOOP_OPTIONS
from steadyrt.runner.building import build_model
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.jobs import Request
from steadyrt.runner.outputs import BuildOutputs, read_outputs
from steadyrt.runner.reference import ReferenceOutputs, pair_names, reference_request
from steadyrt.runner.same_inputs import Feed, Signature, read_specs, shapes_of, shared_feeds
from steadyrt.runner.worker_context import WorkerContext, in_fresh_process
from steadyrt.search.accuracy import judge_accuracy
from steadyrt.stats.differences import differences, digests

UNPAIRED = "unpaired-outputs"
# The check that nobody asked for has to be cheap.
_DEFAULT_SAMPLES = 4
_SAME_COMPUTATION = {"threads", "shapes", "batch", *LOOP_OPTIONS}
_SAVED = "it is read from files, which contain no outputs"

Checked = tuple[Accuracy, OutputCheck | None]


class Outputs(NamedTuple):
    values: list[Tensors]
    precision: str
    repeats: bool = True
    """Whether a second call gave the same outputs, within rounding."""


class OutputChecker:
    """Compares each side with the reference: side A, or the model that --reference names."""

    def __init__(
        self,
        config: CompareConfig,
        built: dict[str, list[BuiltModel]],
        status: Callable[[str], None],
    ) -> None:
        self._config, self._built, self._status = config, built, status
        self._name = config.reference_model or "A"
        self._expected: dict[str, Outputs] = {}
        self._reference_specs: list[TensorSpec] | None = None

    def check_all(self, sides: Sequence[Side]) -> None:
        """Give each side that is checked its `accuracy` and its `outputs`."""
        for side in sides:
            if not self._is_checked(side.label):
                continue
            self._status(f"checking the outputs of {side.label}")
            try:
                side.accuracy, side.outputs = self._check_side(side.label)
            except Exception as error:
                # The user asked only for times, and gets them whatever the outputs are.
                if self._config.asks_for_accuracy:
                    raise
                side.accuracy, side.outputs = self._unchecked(str(error))

    def _is_checked(self, label: str) -> bool:
        config, built = self._config, self._built
        if not config.accuracy.chosen_reference:
            return False
        if label == "A":
            return bool(config.reference_model) and label in built
        if config.asks_for_accuracy:
            return True
        if not {"A", label} <= built.keys():
            return False
        a, b = built["A"][0], built[label][0]
        return not (a.build.is_program or b.build.is_program or _is_same_computation(a, b))

    def _check_side(self, label: str) -> Checked:
        if label not in self._built:
            return self._unchecked(_SAVED)
        if "A" not in self._built and not self._config.reference_model:
            return self._unchecked("A is read from files, so name its model with --reference")
        # Each build has its own tactics, and so its own errors.
        builds = self._built[label] if self._config.has_accuracy_gate else self._built[label][:1]
        return min((self._check_build(label, built) for built in builds), key=_worst_first)

    def _unchecked(self, reason: str) -> Checked:
        text = f"Its outputs cannot be compared with those of {self._name}: {reason.rstrip('.')}."
        return Accuracy(reference=self._name, reason=text), None

    def _check_build(self, label: str, built: BuiltModel) -> Checked:
        a = None if self._config.reference_model else self._built["A"][0]
        try:
            if built.build.is_program or (a and a.build.is_program):
                return self._check_programs(a, built)
            owner, (theirs, ours) = self._choose_inputs(label, built, a)
            expected, found = self._run_reference(theirs, a, built), _run(built, ours)
        except SteadyrtError as error:
            return self._unchecked(str(error))
        if not expected.repeats:
            return self._unchecked(f"the outputs of {self._name} change from call to call")
        check = OutputCheck(samples=len(ours.cuts), inputs_of=owner)
        check.is_generated = all(map(is_generated, self._built[owner][0].build.inputs))
        check.is_cut = any(theirs.cuts) or any(ours.cuts)
        by_source = {source: name for name, source in theirs.names.items()}
        inputs = {name: by_source.get(source, name) for name, source in ours.names.items()}
        check.paired_inputs = {own: other for own, other in inputs.items() if own != other}
        return self._judge(expected, found, check)

    def _check_programs(self, a: BuiltModel | None, b: BuiltModel) -> Checked:
        """Accept equal bytes. Nothing says how far other bytes are apart."""
        if a and a.build.is_program and b.build.is_program and not self._config.limits.score:
            (theirs,), (ours,) = read_outputs(a).outputs, read_outputs(b).outputs
            if not any(values.size for values in theirs.values()) or not ours:
                return self._unchecked("a program wrote no outputs")
            if digests(theirs) == digests(ours):
                passed = self._config.has_accuracy_gate or None
                return Accuracy(reference="A", passed=passed), OutputCheck(samples=1)
            return self._unchecked("the programs' bytes differ, and are not known numbers")
        return self._unchecked("a program's outputs are bytes, and not known numbers")

    def _choose_inputs(
        self, label: str, built: BuiltModel, a: BuiltModel | None
    ) -> tuple[str, list[Feed]]:
        """Return the side whose samples both get, and the reference's feed and the build's."""
        is_asked = self._config.asks_for_accuracy
        owners = {"A": a, label: built} if a else {label: built}
        samples = {name: read_samples(one.result.task) for name, one in owners.items()}
        if any(one.build.inputs and not samples[name][0] for name, one in owners.items()):
            raise InputError("trtexec makes up the input values of an engine")
        models = [_signature(name, one, samples[name], is_asked) for name, one in owners.items()]
        if not a:
            if self._reference_specs is None:
                self._reference_specs = read_specs(self._reference_request(built))
            models.insert(0, Signature(self._name, self._reference_specs, [], True))
        elif len(models[0].specs) < len(models[1].specs):
            # An export may drop an input that is not used. An added one may change the outputs.
            raise InputError(f"{label} has more inputs")
        obstacles = []
        for owner in sorted(owners, key=lambda n: _rank(owners[n], samples[n]), reverse=True):
            step = 1 if is_asked else -(-len(samples[owner]) // _DEFAULT_SAMPLES)
            try:
                return owner, shared_feeds(samples[owner][::step], models)
            except InputError as error:
                obstacles.append(error)
        raise obstacles[0]

    def _reference_request(self, built: BuiltModel) -> Request:
        return reference_request(built.request, self._name)[1]

    def _run_reference(self, feed: Feed, a: BuiltModel | None, built: BuiltModel) -> Outputs:
        # The seed sets the weights of a factory that does not load any.
        seed = None if a else built.request.options.seed
        if (key := repr([seed, feed.cuts, *map(digests, feed.queries)])) not in self._expected:
            if a:
                self._expected[key] = _run(a, feed)
            else:
                request = self._reference_request(built).on_samples(feed.queries)
                status = partial(self._status, "running the reference")
                with build_model(request, lambda _: status(), "The reference") as reference:
                    self._expected[key] = _run(reference, feed)
        return self._expected[key]

    def _judge(self, expected: Outputs, found: Outputs, check: OutputCheck) -> Checked:
        config, theirs, ours = self._config, list(expected.values[0]), list(found.values[0])
        if not (names := pair_names(ours, theirs)):
            listed = f"{first_names(ours) or 'none'}, against {first_names(theirs) or 'none'}"
            return self._unchecked(f"they have other outputs ({listed})")
        check.paired_outputs = {own: other for own, other in names.items() if own != other}
        check.unpaired = [name for name in ours if name not in names]
        check.unpaired += [name for name in theirs if name not in names.values()]
        pairs = [
            ({name: a[names[name]] for name in names}, {name: b[name] for name in names})
            for a, b in zip(expected.values, found.values, strict=True)
            if list(a) == theirs and list(b) == ours
        ]
        if len(pairs) < len(found.values):
            return self._unchecked("the set of outputs changes from sample to sample")
        check.precision = narrowest_precision([expected.precision, found.precision])
        accuracy = judge_accuracy(
            ReferenceOutputs(self._name, [a for a, _ in pairs]),
            BuildOutputs([b for _, b in pairs], check.precision),
            config.accuracy.tolerance,
            config.limits,
        )
        other = next((one for one in accuracy.differences if one.shapes), None)
        # Under a gate, another shape is a failure, unless joining the batches may have caused it.
        if other and (check.is_cut or not config.asks_for_accuracy):
            shapes = " against ".join(reversed(other.shapes))
            return self._unchecked(f"{other.output} has another shape ({shapes})")
        check.errors = relative_errors(pairs)
        if not config.has_accuracy_gate:
            accuracy.passed = accuracy.reason = None
        elif accuracy.passed and check.unpaired and UNPAIRED not in config.allow:
            accuracy.passed = None
            accuracy.reason = (
                f"Only one of the two models has {first_names(check.unpaired)}. To judge by the "
                f"other outputs, pass --allow {UNPAIRED}."
            )
        return accuracy, check


def _is_same_computation(a: BuiltModel, b: BuiltModel) -> bool:
    first, second = (one.request.options.given_values(but=_SAME_COMPUTATION) for one in (a, b))
    is_same_file = structs.replace(a.model, name=b.model.name) == b.model and a.model.sha256
    is_same_model = bool(is_same_file) or a.model == b.model
    return is_same_model and first == second and a.build.lock == b.build.lock


def _signature(name: str, built: BuiltModel, samples: list[Tensors], is_asked: bool) -> Signature:
    # A builder that autotunes does so for the shapes of its samples.
    is_flexible = not (built.build.tunes_at_build or built.starts_program)
    shapes = list(map(shapes_of, samples))
    return Signature(name, built.result.specs, shapes, is_asked and is_flexible)


def _rank(built: BuiltModel, samples: list[Tensors]) -> tuple[bool, bool, int, bool]:
    """Prefer values that cannot be replaced, then the user's, larger batches, and examples."""
    is_given = not all(map(is_generated, built.build.inputs))
    has_example = any(spec.example is not None for spec in built.result.specs)
    size = max((values.size for values in samples[0].values()), default=0)
    return built.starts_program, is_given, size, has_example


def _worst_first(checked: Checked) -> tuple[int, float]:
    accuracy, check = checked
    errors = check.errors.values() if check else ()
    return (False, None, True).index(accuracy.passed), -max(errors, default=0)


def _run(built: BuiltModel, feed: Feed) -> Outputs:
    if built.starts_program:
        if list(map(digests, feed.queries)) != list(map(digests, read_samples(built.result.task))):
            raise InputError("trtexec runs only on its own input values")
        found = read_outputs(built)
        return Outputs(feed.join(found.outputs), found.precision)
    outputs = in_fresh_process(built, "The run for the outputs", partial(_job, feed.queries))
    return outputs._replace(values=feed.join(outputs.values))


def _job(queries: list[Tensors], context: WorkerContext) -> Outputs:
    probe = context.backend.probe()
    values = [probe.run(queries[index]) for index in context.repeat(len(queries))]
    changes = differences(values[0], probe.run(queries[0]), None)
    precision = context.backend.survey(queries[0]).precision
    return Outputs(values, precision, difference_size(changes, [precision]) in (None, "rounding"))
