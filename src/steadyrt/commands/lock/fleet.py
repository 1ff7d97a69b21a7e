"""`lock` on a fleet. The devices of a kind share its builds, and one of them runs its race."""

from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from msgspec import structs

from steadyrt.commands.lock.candidates import CandidateBuilder, CandidateResult, CandidateSpec, Gate
from steadyrt.commands.lock.pool import CandidatePool, admit, next_turn
from steadyrt.commands.lock.search import Search, Timing
from steadyrt.commands.lock.state import Asked, SearchState, resumable
from steadyrt.errors import InputError, MismatchError, RunError, SteadyrtError
from steadyrt.fleet.devices import FleetDevice
from steadyrt.fleet.dispatch import Assignment, Fleet, on_site
from steadyrt.fleet.job_context import JobContext
from steadyrt.formats.lock_file import OF_THE_MACHINE
from steadyrt.records.finding import Finding, about, by_severity
from steadyrt.records.fleet import Place
from steadyrt.records.lock import Entry, Target
from steadyrt.records.locking import LockSearch, Progress
from steadyrt.runner.reference import Expectation
from steadyrt.runner.targets import TargetInfo
from steadyrt.search.accuracy import Limits
from steadyrt.telemetry.environment import describe_environment


def lock_fleet(
    fleet: Fleet, asked: Asked, margin: float, timing: Timing
) -> tuple[LockSearch, RunError | None]:
    """Each kind is written to the lock as soon as it is verified, whatever the others do."""
    heres = {site: _lockable(site) for site in fleet.sites}
    if len({here.outlook.build.weights_sha256 for here in heres.values()}) > 1:
        raise InputError(
            f"{asked.request.model} has other weights on some devices, and a lock is for one "
            "model. Load the same checkpoint everywhere."
        )
    kinds: dict[Target, _Kind] = {}
    for here in heres.values():
        if here.target not in kinds:
            kinds[here.target] = _Kind(SearchState(asked, here, margin, timing, among_others=True))
    with resumable([kind.quest for kind in kinds.values()]):
        fleet.work(lambda site: kinds[heres[site].target].next_for(site))

    errors = [kind.error for kind in kinds.values() if kind.error]
    if len(errors) == len(kinds) and not any(k.quest.so_far.candidates for k in kinds.values()):
        raise errors[0]
    first, *others = records = sorted(
        (k.record() for k in kinds.values()), key=lambda r: r.verified
    )
    named = [about(str(target), kind.quest.record.findings) for target, kind in kinds.items()]
    findings = by_severity([*fleet.findings, *(f for own in named for f in own)])
    held = max((record.devices for record in records), key=len)
    record = structs.replace(first, other_kinds=others, devices=held, findings=findings)
    missing = "; ".join(str(t) for t, kind in kinds.items() if not kind.quest.record.verified)
    failure = RunError if any(kind.was_cut_short for kind in kinds.values()) else MismatchError
    return record, failure(f"Nothing was locked for {missing}.") if missing else None


def _lockable(site: FleetDevice) -> TargetInfo:
    if site.here is None:
        raise InputError(str(site.found))
    return site.here


class _Terms(NamedTuple):
    target: Target
    limits: Limits
    expected: Expectation | None

    def maker(self, post: JobContext) -> CandidateBuilder:
        gate = Gate(post.reference, self.limits)
        return CandidateBuilder(post.request, self.target, gate, post.status, self.expected)


def _build(terms: _Terms, turn: CandidateSpec, post: JobContext) -> CandidateResult:
    own = {name: getattr(post.request.options, name) for name in OF_THE_MACHINE}
    recipe = turn.recipe._replace(options=structs.replace(turn.recipe.options, **own))
    with ExitStack() as stack:
        return terms.maker(post).attempt(turn._replace(recipe=recipe), stack)[0]


def _race(
    terms: _Terms, progress: Progress, record: LockSearch, timing: Timing, post: JobContext
) -> tuple[Progress, LockSearch, Entry | None]:
    """Every entrant is made again from its choices, which another device may have made."""
    record.environment = describe_environment()
    with ExitStack() as stack:
        field = CandidatePool(terms.maker(post), progress, stack)
        entry = Search(field, record, timing, partial(post.report, progress), post.status).run()
    return progress, record, entry


class _Kind:
    def __init__(self, quest: SearchState) -> None:
        self.quest, self._is_racing, self._is_over = quest, False, False
        self.error: SteadyrtError | None = None
        self._terms = _Terms(quest.here.target, quest.asked.gate.limits, None)
        self._under_way: list[CandidateSpec] = []
        self._places: list[Place] = []

    @property
    def was_cut_short(self) -> bool:
        return not self._is_over

    def next_for(self, site: FleetDevice) -> Assignment | None:
        quest, fail = self.quest, partial(self._fail, site)
        # The first build goes alone: a fault shows once, and the others share its reference.
        if self.error or self._is_racing or (self._under_way and not quest.so_far.candidates):
            return None
        if turn := next_turn(quest.so_far, quest.recipes, quest.asked.builds, self._under_way):
            self._under_way.append(turn)
            built, lost = partial(self._built, site, turn), partial(self._under_way.remove, turn)
            return Assignment(
                partial(_build, self._terms, turn), built, on_lost=lost, on_error=fail
            )
        if self._under_way:
            return None
        self._is_racing = True
        return Assignment(
            partial(_race, self._terms, quest.so_far, quest.record, quest.timing),
            on_done=partial(self._raced, site),
            on_report=self._keep,
            on_lost=partial(setattr, self, "_is_racing", False),
            on_error=fail,
        )

    def _built(self, site: FleetDevice, turn: CandidateSpec, attempt: CandidateResult) -> None:
        self._under_way.remove(turn)
        self._places.append(site.place)
        self._terms = self._terms._replace(expected=self._terms.expected or attempt.expected)
        admit(self.quest.so_far, attempt)
        self.quest.keep()

    def _keep(self, progress: Progress) -> None:
        """A round compares its entrants only with each other, so any device can add to these."""
        quest = self.quest
        quest.so_far = progress
        quest.record.candidates, quest.record.rounds = progress.candidates, progress.rounds
        quest.keep()

    def _raced(self, site: FleetDevice, result: tuple[Progress, LockSearch, Entry | None]) -> None:
        self.quest.so_far, self.quest.record, entry = result
        self._places.insert(0, site.place)
        self.quest.conclude(entry)
        self._is_over = True

    def _fail(self, site: FleetDevice, error: SteadyrtError) -> None:
        self.error = self.error or on_site(site, error)

    def record(self) -> LockSearch:
        record = self.quest.record
        record.places = list(dict.fromkeys(self._places))
        if self.was_cut_short:
            message = str(self.error or "Every device of this kind was lost.")
            remedy = "The same command goes on from what was finished." * bool(record.candidates)
            record.findings.insert(0, Finding("run-failed", "error", message, remedy))
        return record
