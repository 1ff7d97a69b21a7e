"""A search's candidates: built, held against the reference, and made again on demand."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import NamedTuple

from msgspec import structs

from steadyrt._version import __version__
from steadyrt.analysis.verification import Locked
from steadyrt.backends.protocol import read_samples
from steadyrt.errors import InputError, RunError
from steadyrt.formats.builds.layer_info import recorded_layers
from steadyrt.formats.lock_file import OF_THE_MACHINE, locked_options
from steadyrt.records.columns import Tensors
from steadyrt.records.lock import Entry, Target
from steadyrt.records.locking import Candidate
from steadyrt.records.options import CACHE_OPTIONS
from steadyrt.records.record import now
from steadyrt.runner.built_model import BuiltModel, Request, build_model
from steadyrt.runner.reference import Expectation, expect, pair_names
from steadyrt.runner.targets import plugin_digests
from steadyrt.search.accuracy import Limits, judge_accuracy, without_finite_values
from steadyrt.search.grid import OptionSet

TIMES_AT_LOAD = (
    "cuDNN times its convolutions in every process, and its choices can be neither read nor set. "
    "In PyTorch, drop --cudnn-benchmark and lock --compile max-autotune. In ONNX Runtime, pass "
    "--provider-options cudnn_conv_algo_search=HEURISTIC."
)


class CandidateSpec(NamedTuple):
    recipe: OptionSet
    number: int
    is_only: bool
    """There is no other recipe."""


class Gate(NamedTuple):
    reference: str | bool
    limits: Limits


class CandidateResult(NamedTuple):
    """One build, judged on its own. It gets its number when it joins the others."""

    candidate: Candidate
    entry: Entry | None = None
    """None if it cannot race."""
    tunes: bool = False
    expected: Expectation | None = None


class CandidateBuilder:
    def __init__(
        self,
        request: Request,
        target: Target,
        gate: Gate,
        status: Callable[[str], None],
        expected: Expectation | None = None,
    ) -> None:
        self._request, self._target, self._gate = request, target, gate
        self._status, self._expected = status, expected

    def attempt(
        self, turn: CandidateSpec, stack: ExitStack
    ) -> tuple[CandidateResult, BuiltModel | None]:
        """Its build lasts as long as `stack`."""
        candidate = Candidate(number=0, flags=turn.recipe.flags, state="rejected")
        request = self._request._replace(options=turn.recipe.options, pinning=True)
        try:
            built = stack.enter_context(self._start(request, f"candidate {turn.number}"))
        except (InputError, RunError) as error:
            if turn.number == 1:
                raise
            candidate.reject("build", str(error))
            return CandidateResult(candidate), None
        build = built.build
        candidate.build_s = built.cost_s if build.build_s is None else build.build_s
        if refusal := _refusal(built):
            if turn.is_only:
                raise InputError(f"This build cannot be locked: {refusal}")
            candidate.reject("build", f"It cannot be locked: {refusal}")
            return CandidateResult(candidate), None
        self._judge(candidate, built)
        entry = None if candidate.reason else self._entry(built)
        return CandidateResult(candidate, entry, build.tunes_at_build, self._expected), built

    def _start(self, request: Request, label: str) -> AbstractContextManager[BuiltModel]:
        return build_model(request, lambda _: self._status(f"building {label}"), label.capitalize())

    def _judge(self, candidate: Candidate, built: BuiltModel) -> None:
        """Reject the candidate unless its outputs are shown to be right."""
        (reference, limits), snapshot = self._gate, built.result.snapshot
        assert snapshot
        if void := without_finite_values(snapshot.outputs):
            candidate.reject("outputs", f"Every value of {', '.join(void)} is NaN or infinite.")
            return
        if not reference:
            return
        if self._expected is None:
            model = reference if isinstance(reference, str) else None
            samples = read_samples(built.result.task)
            self._expected = expect(self._request, samples, model, self._status)
        pairs = _pairs(self._expected, snapshot.outputs)
        if reason := judge_accuracy(candidate, pairs, snapshot.precision or "fp32", limits):
            candidate.reject("accuracy", reason)

    def _entry(self, built: BuiltModel) -> Entry:
        build, options, snapshot = built.build, built.request.options, built.result.snapshot
        assert snapshot
        return Entry(
            target=self._target,
            driver=build.device.cuda_driver if build.device else None,
            created=now(),
            steadyrt=__version__,
            options=options.given_values(but=OF_THE_MACHINE),
            plugins_sha256=plugin_digests(options),
            own_inputs=bool(self._request.sources),
            queries=snapshot.queries,
            tactics=recorded_layers(build, "the lock"),
            pins=snapshot.pinned.pins,
        )

    def rebuild(self, entry: Entry, source: str) -> AbstractContextManager[BuiltModel]:
        """From the entry alone, in a clean process."""
        own = {name: getattr(self._request.options, name) for name in OF_THE_MACHINE}
        own |= dict.fromkeys(CACHE_OPTIONS)
        options = structs.replace(locked_options(entry, source), **own)
        request = self._request._replace(options=options, locked=Locked(entry, source, True))
        return self._start(request, f"{source} from its choices")


def _refusal(built: BuiltModel) -> str | None:
    build, snapshot = built.build, built.result.snapshot
    assert snapshot
    if any(finding.id == "int8-uncalibrated" for finding in build.findings):
        return (
            "its INT8 scales are made up, so its outputs are wrong. Pass --calibration-cache, or "
            "a model with Q/DQ nodes."
        )
    if build.tunes_at_load:
        return TIMES_AT_LOAD
    repeats = any(any(query.outputs.values()) for query in snapshot.queries)
    if not (repeats or recorded_layers(build, "")):
        return (
            f"its outputs change from call to call, and {build.library} shows no tactics, so no "
            "rebuild could be verified. steadyrt determinism finds the layer that causes this."
        )
    return None


def _pairs(expected: Expectation, outputs: list[Tensors]) -> list[tuple[Tensors, Tensors]]:
    """Return each query's expected and found outputs, or refuse if one cannot be checked."""
    reason, pairs = expected.reason, []
    for theirs, ours in zip(expected.outputs, outputs, strict=False):
        names = pair_names(list(ours), list(theirs))
        if missing := [name for name in ours if name not in names]:
            reason = reason or f"it has no output {missing[0]}, only {', '.join(theirs)}"
        if not ours:
            reason = reason or "no output of the build can be read"
        pairs.append(({own: theirs[other] for own, other in names.items()}, ours))
    if reason:
        raise InputError(
            f"Accuracy cannot be checked against {expected.name}: {reason.rstrip('.')}. Name a "
            "model that the CPU can run with --reference, or lock without that check with "
            "--no-reference."
        )
    return pairs
