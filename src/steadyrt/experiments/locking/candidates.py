"""A search's candidates: built, held against the reference, and made again on demand."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import NamedTuple

from msgspec import structs

from steadyrt._version import __version__
from steadyrt.analysis.determinism.verdicts import size_of
from steadyrt.analysis.lock.verification import Locked
from steadyrt.backends.protocol import read_samples
from steadyrt.errors import InputError, RunError
from steadyrt.experiments.locking.targets import plugin_digests
from steadyrt.experiments.reference import Expectation, expect
from steadyrt.experiments.trial import Request, Trial, start_trial
from steadyrt.formats.builds.layer_info import recorded_layers
from steadyrt.formats.lock_file import OF_THE_MACHINE, locked_options
from steadyrt.records.determinism import Tolerance
from steadyrt.records.lock import Entry, Target
from steadyrt.records.locking import Candidate
from steadyrt.records.options import CACHE_OPTIONS, Options
from steadyrt.records.record import now

TIMES_AT_LOAD = (
    "cuDNN times its convolutions in every process, and its choices can be neither read nor set. "
    "In PyTorch, drop --cudnn-benchmark and lock --compile max-autotune. In ONNX Runtime, pass "
    "--provider-options cudnn_conv_algo_search=HEURISTIC."
)


class Recipe(NamedTuple):
    options: Options
    flags: str
    """Empty for the user's own options."""


class Turn(NamedTuple):
    recipe: Recipe
    number: int
    is_only: bool
    """There is no other recipe."""


class Gate(NamedTuple):
    reference: str | bool
    tolerance: Tolerance | None


class Attempt(NamedTuple):
    """One build, judged on its own. It gets its number when it joins the others."""

    candidate: Candidate
    entry: Entry | None = None
    """None if it cannot race."""
    tunes: bool = False
    expected: Expectation | None = None
    unjudged: str | None = None
    """Why it could not be held against the reference."""


class Maker:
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

    def attempt(self, turn: Turn, stack: ExitStack) -> tuple[Attempt, Trial | None]:
        """Its build lasts as long as `stack`."""
        candidate = Candidate(number=0, flags=turn.recipe.flags, state="rejected")
        request = self._request._replace(options=turn.recipe.options, pinning=True)
        try:
            trial = stack.enter_context(self._start(request, f"candidate {turn.number}"))
        except (InputError, RunError) as error:
            if turn.number == 1:
                raise
            candidate.reason = str(error)
            return Attempt(candidate), None
        build = trial.built.build
        candidate.build_s = trial.cost_s if build.build_s is None else build.build_s
        if build.tunes_at_load and turn.is_only:
            raise InputError(f"This build cannot be pinned: {TIMES_AT_LOAD}")
        if build.tunes_at_load:
            candidate.reason = f"It cannot be pinned: {TIMES_AT_LOAD}"
            return Attempt(candidate), None
        unjudged = self._judge(candidate, trial) if self._gate.reference else None
        entry = None if candidate.reason else self._entry(trial)
        return Attempt(candidate, entry, build.tunes_at_build, self._expected, unjudged), trial

    def _start(self, request: Request, label: str) -> AbstractContextManager[Trial]:
        return start_trial(request, lambda _: self._status(f"building {label}"), label.capitalize())

    def _judge(self, candidate: Candidate, trial: Trial) -> str | None:
        """Notes its accuracy, or says why that cannot be told."""
        reference, tolerance = self._gate
        evidence = trial.built.evidence
        assert evidence
        if self._expected is None:
            model = reference if isinstance(reference, str) else None
            self._expected = expect(
                self._request, read_samples(trial.built.task), model, self._status
            )
        found = self._expected.compare(evidence.outputs, tolerance)
        if found.exact is None:
            if tolerance or isinstance(reference, str):
                raise InputError(f"Accuracy cannot be checked against {found.name}: {found.reason}")
            return found.reason
        candidate.differences = found.differences
        candidate.accuracy = size_of(found.differences, [evidence.precision or "fp32"])
        if tolerance and any(one.beyond_tolerance for one in found.differences):
            candidate.reason = "Its outputs are beyond the tolerance."
        elif not tolerance and candidate.accuracy == "large":
            candidate.reason = "Its outputs are further from the reference than rounding explains."
        return None

    def _entry(self, trial: Trial) -> Entry:
        build, options, evidence = trial.built.build, trial.request.options, trial.built.evidence
        assert evidence
        return Entry(
            target=self._target,
            driver=build.device.cuda_driver if build.device else None,
            created=now(),
            steadyrt=__version__,
            options=options.given_values(but=OF_THE_MACHINE),
            plugins_sha256=plugin_digests(options),
            own_inputs=bool(self._request.sources),
            queries=evidence.queries,
            tactics=recorded_layers(build, "the lock"),
            pins=evidence.pinned.pins,
        )

    def rebuild(self, entry: Entry, source: str) -> AbstractContextManager[Trial]:
        """From the entry alone, in a clean process."""
        own = {name: getattr(self._request.options, name) for name in OF_THE_MACHINE}
        own |= dict.fromkeys(CACHE_OPTIONS)
        options = structs.replace(locked_options(entry, source), **own)
        request = self._request._replace(options=options, locked=Locked(entry, source, True))
        return self._start(request, f"{source} from its choices")
