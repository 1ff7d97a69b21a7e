"""`determinism` on a fleet: each device tries a share, and then their outputs are compared."""

from collections import Counter
from collections.abc import Collection
from contextlib import ExitStack
from functools import partial
from time import perf_counter
from typing import NamedTuple

from steadyrt.backends.probing import narrowest_precision
from steadyrt.commands.determinism import findings as rules
from steadyrt.commands.determinism import verdicts
from steadyrt.commands.determinism.check import DeterminismCheck, Wishes, conclude
from steadyrt.commands.determinism.levels import Plan, Study
from steadyrt.commands.determinism.pooling import limit_to_weakest_kind, pooled
from steadyrt.commands.determinism.tally import Query, Tally
from steadyrt.errors import RunError, SteadyrtError
from steadyrt.fleet.devices import FleetDevice
from steadyrt.fleet.dispatch import Assignment, Fleet, on_site
from steadyrt.fleet.job_context import JobContext
from steadyrt.records.bench import Stop, StopReason
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Determinism, DeviceLevels, Level, LevelName, Location
from steadyrt.records.finding import Finding
from steadyrt.records.saved_fingerprint import SavedFingerprint
from steadyrt.runner.built_model import build_model
from steadyrt.stats.differences import differences, digests, worst
from steadyrt.telemetry.environment import describe_environment

_SHARED: tuple[LevelName, ...] = ("call", "process", "build")


class _Part(NamedTuple):
    """As much as one job has found."""

    record: Determinism
    caveats: list[Finding | None]
    inputs: list[dict[str, str]]
    outputs: list[Tensors]


def _inquire(plan: Plan, wishes: Wishes, post: JobContext) -> _Part:
    told = 0

    def so_far() -> _Part:
        record = inquiry.record("runs", [])
        inputs = list(map(digests, study.samples))
        return _Part(record, inquiry.caveats(record), inputs, study.baseline.outputs)

    def status(text: str) -> None:
        nonlocal told
        if (tries := sum(level.tries for level in study.levels().named().values())) > told:
            told = tries
            post.report(so_far())
        post.status(text)

    with ExitStack() as stack:
        built = stack.enter_context(build_model(post.request, post.status))
        study = Study(built, plan, stack, status)
        wishes = wishes._replace(reference=wishes.reference and post.reference)
        inquiry = DeterminismCheck(study, wishes, describe_environment(built.sensor), status)
        inquiry.run()
        return so_far()


def _fingerprint(plan: Plan, post: JobContext) -> SavedFingerprint:
    taken: list[SavedFingerprint] = []
    _inquire(plan, Wishes(False, False, False, [], save=taken.append), post)
    return taken[0]


class FleetCheck:
    def __init__(self, fleet: Fleet, plan: Plan, wishes: Wishes) -> None:
        self._fleet, self._plan, self._wishes, self._start = fleet, plan, wishes, perf_counter()
        self._parts: dict[object, tuple[FleetDevice, _Part]] = {}
        self._sizes = Counter(site.place.kind for site in fleet.sites)
        self._leads = dict.fromkeys(self._sizes, False)
        """Whether a device of each kind has taken on the levels that are not shared."""
        self._asked: set[FleetDevice] = set()
        self._errors: list[SteadyrtError] = []
        self._location: Location | None = None

    def count_parts(self) -> int:
        return len(self._parts)

    def run(self) -> StopReason:
        self._fleet.work(self._next_for)
        if self._errors:
            raise self._errors[0]
        if lost := [kind for kind, is_led in self._leads.items() if not is_led]:
            raise RunError(f"Every device of one kind was lost before it finished: {lost[0]}.")
        if self._wishes.locate and "machine" in self.record("runs", []).levels.own_differences():
            self._locate()
        return "runs"

    def _next_for(self, site: FleetDevice) -> Assignment | None:
        kind, plan, job = site.place.kind, self._plan, object()
        leads, count = not self._leads[kind], self._sizes[kind]
        if site in self._asked and not leads:
            return None
        self._asked.add(site)
        self._leads[kind] = True

        def lost() -> None:
            self._asked.discard(site)
            self._leads[kind] &= not leads

        def note(part: _Part) -> None:
            self._parts[job] = site, part

        # A device's first process and first build are only what the others are held against.
        share = plan._replace(
            levels=[n for n in plan.levels if n != "machine" and (leads or n in _SHARED)],
            runs=1 + -(-(plan.runs - 1) // count),
            builds=1 + -(-(plan.builds - 1) // count),
        )
        wishes = self._wishes._replace(reference=leads and self._wishes.reference, required=[])
        task = partial(_inquire, share, wishes)
        return Assignment(task, note, note, lost, lambda e: self._errors.append(on_site(site, e)))

    def _by_site(self) -> dict[FleetDevice, list[_Part]]:
        """In the fleet's order, which has the first lead first."""
        parts = self._parts.values()
        found = {site: [p for at, p in parts if at is site] for site in self._fleet.sites}
        return {site: own for site, own in found.items() if own}

    def _machine(self) -> tuple[Level, dict[FleetDevice, int]]:
        """The level, and a number for each distinct set of outputs. A device is one try."""
        latest = {site: own[-1] for site, own in self._by_site().items()}
        first, tally, groups, numbers = next(iter(latest.values())), Tally(), [], {}
        for site, part in latest.items():
            if part.inputs != first.inputs:
                continue
            if (bits := list(map(digests, part.outputs))) not in groups:
                groups.append(bits)
            numbers[site] = groups.index(bits) + 1
            if part is not first:
                pairs = zip(first.outputs, part.outputs, strict=True)
                found = [d for p in pairs for d in differences(*p, self._plan.effort.tolerance)]
                tally.add(worst(found), Query({}))
        calls = (part.record.levels.call for part in latest.values())
        level = tally.level("devices", {k: v for one in calls for k, v in one.uncompared.items()})
        if level.differences or not (absent := self._absent(numbers)):
            only_one = Level(applies=False, reason="there is one device")
            return level if tally.tries else only_one, numbers
        level.exact, level.reason = None, f"{', '.join(absent)} took no part"
        return level, numbers

    def _absent(self, compared: Collection[FleetDevice]) -> list[str]:
        return [*self._fleet.left_out, *(s.name for s in self._fleet.sites if s not in compared)]

    def _locate(self) -> None:
        """The builds were seen to repeat, so new ones will do for looking inside."""
        plan, numbers = self._plan._replace(levels=["call"]), self._machine()[1]
        pair = [
            [site for site in numbers if (numbers[site] == 1) is same] for same in (True, False)
        ]
        try:
            saved = self._fleet.ask_one(pair[0], partial(_fingerprint, plan))
            wishes = Wishes(False, True, False, [], against=(saved, pair[0][0].name))
            part = self._fleet.ask_one(pair[1], partial(_inquire, plan, wishes))
        except SteadyrtError as error:
            self._location = Location(outcome="unavailable", reason=str(error))
            return
        vanished = Location(outcome="vanished", reason="new builds on both devices agreed")
        self._location = part.record.levels.machine.location or vanished

    def record(self, reason: StopReason, findings: list[Finding]) -> Determinism:
        by_site = self._by_site()
        parts = [part for own in by_site.values() for part in reversed(own)]
        record = pooled([part.record for part in parts])
        record.stop, levels = Stop(reason, perf_counter() - self._start), record.levels
        levels.machine, numbers = self._machine()
        levels.machine.location = self._location
        verdicts.judge_levels(
            levels,
            record.precision,
            narrowest_precision(part.record.precision for part in parts),
            process_is_build=record.build.tunes_at_load,
        )
        verdicts.name_first_layers(levels)
        kinds = [(site.place.kind, p.record.levels) for site, own in by_site.items() for p in own]
        limit_to_weakest_kind(levels, kinds)
        record.devices = [
            DeviceLevels(
                place=site.place,
                outputs=numbers.get(site),
                differing=list(
                    {name: 0 for p in own for name in p.record.levels.own_differences()}
                ),
                environment=own[-1].record.environment,
            )
            for site, own in by_site.items()
        ]
        caveats = [caveat for part in parts for caveat in part.caveats]
        if len({part.record.build.weights_sha256 for part in parts}) > 1:
            caveats.append(rules.weights_differ())
        caveats.append(rules.other_inputs([s.name for s in by_site if s not in numbers]))
        caveats.append(rules.own_builds(record))
        findings = [*findings, *self._fleet.findings]
        absent, unique = self._absent(numbers), list(dict.fromkeys(caveats))
        return conclude(record, self._plan, self._wishes, findings, unique, is_complete=not absent)
