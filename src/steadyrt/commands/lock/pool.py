"""A search's candidates together: whose turn it is, which are one variant, and their builds."""

from collections.abc import Sequence
from contextlib import ExitStack

from steadyrt.analysis.diff.assemble import diff_builds
from steadyrt.commands.lock.candidates import CandidateBuilder, CandidateResult, CandidateSpec
from steadyrt.errors import MismatchError
from steadyrt.records.lock import Entry
from steadyrt.records.locking import Progress
from steadyrt.runner.built_model import BuiltModel
from steadyrt.search.grid import OptionSet

DEFAULT_BUILDS, DEFAULT_BUILDS_IN_A_GRID = 8, 3


def next_turn(
    progress: Progress,
    recipes: list[OptionSet],
    builds: int | None,
    under_way: Sequence[CandidateSpec] = (),
) -> CandidateSpec | None:
    """The recipes take turns, so that each meets the same machine and a fault shows early."""
    is_only, number = len(recipes) == 1, len(progress.candidates) + len(under_way) + 1
    for count in range(builds or (DEFAULT_BUILDS if is_only else DEFAULT_BUILDS_IN_A_GRID)):
        for recipe in recipes:
            earlier = [one for one in progress.candidates if one.flags == recipe.flags]
            begun = len(earlier) + sum(turn.recipe == recipe for turn in under_way)
            failed_twice = sum(one.build_s is None for one in earlier) > 1
            is_autotuned = builds or recipe.flags in progress.tunes
            if begun == count and (not count or is_autotuned) and not failed_twice:
                return CandidateSpec(recipe, number, is_only)
    return None


def admit(progress: Progress, attempt: CandidateResult) -> None:
    candidate, entry = attempt.candidate, attempt.entry
    candidate.number = len(progress.candidates) + 1
    if attempt.tunes and candidate.flags not in progress.tunes:
        progress.tunes.append(candidate.flags)
    if attempt.expected:
        progress.reference = attempt.expected.name
    if entry:
        alike = (
            n for n in _entrants(progress) if _alike(progress.entries[n], entry, attempt.tunes)
        )
        candidate.same_as = next(alike, None)
        candidate.state = "merged" if candidate.same_as else "raced"
        if not candidate.same_as:
            progress.entries[candidate.number] = entry
    progress.candidates.append(candidate)


def _entrants(progress: Progress) -> list[int]:
    return [one.number for one in progress.candidates if one.state == "raced"]


def _alike(a: Entry, b: Entry, tunes: bool) -> bool:
    if (a.options, a.queries) != (b.options, b.queries):
        return False
    same = diff_builds(a.tactics, b.tactics).identical if a.tactics and b.tactics else None
    return (not tunes or a.pins == b.pins) if same is None else same


class CandidatePool:
    def __init__(self, maker: CandidateBuilder, progress: Progress, stack: ExitStack) -> None:
        """The builds that race last as long as `stack`."""
        self._maker, self.progress, self._stack = maker, progress, stack
        self._built_models: dict[int, BuiltModel] = {}

    def entrants(self) -> list[int]:
        return _entrants(self.progress)

    def usual(self) -> list[int]:
        own = (one.same_as or one.number for one in self.progress.candidates if not one.flags)
        timed = self.progress.rounds[0] if self.progress.rounds else self.entrants()
        return [number for number in own if number in timed and number in self.entrants()]

    def add(self, turn: CandidateSpec) -> None:
        with ExitStack() as stack:
            attempt, built = self._maker.attempt(turn, stack)
            admit(self.progress, attempt)
            if built and attempt.candidate.state == "raced":
                self._built_models[attempt.candidate.number] = built
                self._stack.push(stack.pop_all())

    def rebuild(self, number: int) -> BuiltModel:
        """A candidate that comes out otherwise leaves the race."""
        building = self._maker.rebuild(self.progress.entries[number], f"candidate {number}")
        try:
            return self._stack.enter_context(building)
        except MismatchError as error:
            self.progress.candidates[number - 1].reject("rebuild", str(error))
            raise

    def built(self, number: int) -> BuiltModel:
        if number not in self._built_models:
            self._built_models[number] = self.rebuild(number)
        return self._built_models[number]
