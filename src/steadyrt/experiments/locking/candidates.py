"""A search's candidates: built, held against the reference, merged, and made again on demand."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import NamedTuple

from msgspec import structs

from steadyrt._version import __version__
from steadyrt.analysis.determinism.verdicts import size_of
from steadyrt.analysis.diff.assemble import diff_builds
from steadyrt.analysis.lock.verification import Locked
from steadyrt.backends.protocol import read_samples
from steadyrt.errors import InputError, MismatchError, RunError
from steadyrt.experiments.locking.targets import Here, plugin_digests
from steadyrt.experiments.reference import Expectation, expect
from steadyrt.experiments.trial import Request, Trial, start_trial
from steadyrt.formats.builds.layer_info import recorded_layers
from steadyrt.formats.lock_file import OF_THE_MACHINE, locked_options
from steadyrt.records.determinism import Tolerance
from steadyrt.records.lock import Entry
from steadyrt.records.locking import Candidate, Progress
from steadyrt.records.options import Options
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


class Gate(NamedTuple):
    reference: str | bool
    tolerance: Tolerance | None


class Field:
    def __init__(
        self,
        request: Request,
        here: Here,
        gate: Gate,
        progress: Progress,
        stack: ExitStack,
        status: Callable[[str], None],
    ) -> None:
        """The builds that race last as long as `stack`."""
        self._request, self._here, self._gate = request, here, gate
        self.progress, self._stack, self._status = progress, stack, status
        self._trials: dict[int, Trial] = {}
        self._expected: Expectation | None = None

    def entrants(self) -> list[int]:
        return [one.number for one in self.progress.candidates if one.state == "raced"]

    def usual(self) -> list[int]:
        own = (one.same_as or one.number for one in self.progress.candidates if not one.flags)
        timed = self.progress.rounds[0] if self.progress.rounds else self.entrants()
        return [number for number in own if number in timed and number in self.entrants()]

    def fill(
        self, recipes: list[Recipe], builds: int | None, usual_builds: int, save: Callable[[], None]
    ) -> None:
        """The recipes take turns, so that each meets the same machine and a fault shows early."""
        candidates, tunes = self.progress.candidates, self.progress.tunes
        for turn in range(builds or usual_builds):
            for recipe in recipes:
                earlier = [one for one in candidates if one.flags == recipe.flags]
                failed_twice = sum(one.build_s is None for one in earlier) > 1
                is_dice = builds or recipe.flags in tunes
                if len(earlier) == turn and (not turn or is_dice) and not failed_twice:
                    self._add(recipe, len(recipes) == 1)
                    save()

    def _add(self, recipe: Recipe, is_only: bool) -> None:
        number = len(self.progress.candidates) + 1
        candidate = Candidate(number=number, flags=recipe.flags, state="rejected")
        request = self._request._replace(options=recipe.options, pinning=True)
        with ExitStack() as stack:
            try:
                trial = stack.enter_context(self._start(request, f"candidate {number}"))
            except (InputError, RunError) as error:
                if number == 1:
                    raise
                candidate.reason = str(error)
            else:
                if trial.built.build.tunes_at_load and is_only:
                    raise InputError(f"This build cannot be pinned: {TIMES_AT_LOAD}")
                self._judge(candidate, trial)
            if candidate.state == "raced":
                self._trials[number] = trial
                self._stack.push(stack.pop_all())
        self.progress.candidates.append(candidate)

    def _start(self, request: Request, label: str) -> AbstractContextManager[Trial]:
        return start_trial(request, lambda _: self._status(f"building {label}"), label.capitalize())

    def _judge(self, candidate: Candidate, trial: Trial) -> None:
        build = trial.built.build
        candidate.build_s = trial.cost_s if build.build_s is None else build.build_s
        if build.tunes_at_load:
            candidate.reason = f"It cannot be pinned: {TIMES_AT_LOAD}"
            return
        if build.tunes_at_build and candidate.flags not in self.progress.tunes:
            self.progress.tunes.append(candidate.flags)
        if reason := self._inaccuracy(candidate, trial):
            candidate.reason = reason
            return
        entry, entries = self._entry(trial), self.progress.entries
        alike = (n for n in self.entrants() if _alike(entries[n], entry, build.tunes_at_build))
        candidate.same_as = next(alike, None)
        candidate.state = "merged" if candidate.same_as else "raced"
        if not candidate.same_as:
            entries[candidate.number] = entry

    def _inaccuracy(self, candidate: Candidate, trial: Trial) -> str | None:
        reference, tolerance = self._gate
        evidence = trial.built.evidence
        assert evidence
        if not reference:
            return None
        if self._expected is None:
            model = reference if isinstance(reference, str) else None
            self._expected = expect(
                self._request, read_samples(trial.built.task), model, self._status
            )
        found = self._expected.compare(evidence.outputs, tolerance)
        if found.exact is None:
            if tolerance or isinstance(reference, str):
                raise InputError(f"Accuracy cannot be checked against {found.name}: {found.reason}")
            self.progress.unjudged = found.reason
            return None
        self.progress.reference, candidate.differences = found.name, found.differences
        candidate.accuracy = size_of(found.differences, [evidence.precision or "fp32"])
        if tolerance and any(one.beyond_tolerance for one in found.differences):
            return "Its outputs are beyond the tolerance."
        if not tolerance and candidate.accuracy == "large":
            return "Its outputs are further from the reference than rounding explains."
        return None

    def _entry(self, trial: Trial) -> Entry:
        build, options, evidence = trial.built.build, trial.request.options, trial.built.evidence
        assert evidence
        return Entry(
            target=self._here.target,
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

    def rebuild(self, number: int) -> Trial:
        """From its entry alone, in a clean process. A candidate that comes out otherwise leaves."""
        entry, source = self.progress.entries[number], f"candidate {number}"
        own = {name: getattr(self._request.options, name) for name in OF_THE_MACHINE}
        options = structs.replace(locked_options(entry, source), **own | {"timing_cache": None})
        request = self._request._replace(options=options, locked=Locked(entry, source, True))
        try:
            return self._stack.enter_context(self._start(request, f"{source} from its choices"))
        except MismatchError as error:
            candidate = self.progress.candidates[number - 1]
            candidate.state, candidate.reason = "rejected", str(error)
            raise

    def trial(self, number: int) -> Trial:
        if number not in self._trials:
            self._trials[number] = self.rebuild(number)
        return self._trials[number]


def _alike(a: Entry, b: Entry, tunes: bool) -> bool:
    if (a.options, a.queries) != (b.options, b.queries):
        return False
    same = diff_builds(a.tactics, b.tactics).identical if a.tactics and b.tactics else None
    return (not tunes or a.pins == b.pins) if same is None else same
