"""All that `determinism` does after its first build, and the record of as much as is done."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import NamedTuple

from msgspec import structs

from steadyrt.analysis.output_checks import size_of
from steadyrt.commands.determinism import findings as rules
from steadyrt.commands.determinism import machines, verdicts
from steadyrt.commands.determinism.levels import Plan, Study
from steadyrt.commands.determinism.remedies import try_settings
from steadyrt.formats.tensor_spec import non_finite_in
from steadyrt.records.bench import Environment, Stop, StopReason
from steadyrt.records.determinism import (
    Determinism,
    Elsewhere,
    Level,
    LevelName,
    Levels,
    Location,
    Reference,
    Remedy,
)
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.saved_fingerprint import SavedFingerprint
from steadyrt.runner.reference import expect


class Wishes(NamedTuple):
    reference: str | bool
    locate: bool
    remedies: bool
    required: list[str]
    against: tuple[SavedFingerprint, str] | None = None
    """With its file's name."""
    save: Callable[[SavedFingerprint], None] | None = None
    named_levels: Sequence[str] = ()
    lock_command: Sequence[str] = ()


def conclude(
    record: Determinism,
    plan: Plan,
    wishes: Wishes,
    findings: Sequence[Finding],
    caveats: Sequence[Finding | None],
    *,
    is_complete: bool = True,
) -> Determinism:
    """Adds the gate, the command to go on with, and the findings.

    `is_complete` is False if a device took no part.
    """
    if required := wishes.required:
        every = _all(record, plan, wishes)
        asked = [name for one in required for name in (every if one == "all" else [one])]
        record.gate = verdicts.check_requirement(
            record.levels,
            record.reference,
            asked,
            plan.effort.tolerance,
            reference_may_round="reference" not in required,
            is_complete=is_complete and record.stop.reason == "runs",
        )
    if rules.a_lock_helps(record) and rules.weights_differ() not in caveats:
        record.lock_command = list(wishes.lock_command)
    record.findings = by_severity([*findings, *rules.apply(record, plan.levels), *caveats])
    return record


def _all(record: Determinism, plan: Plan, wishes: Wishes) -> list[str]:
    """Whatever the user named, and the other levels that can occur with these options."""
    levels = record.levels.named()
    fixed = ["threads"] if record.options.threads else []
    names: list[str] = [
        name
        for name in plan.levels
        if name in wishes.named_levels or (levels[name].applies and name not in fixed)
    ]
    return [*names, "reference"] if isinstance(wishes.reference, str) else names


class DeterminismCheck:
    def __init__(
        self, study: Study, wishes: Wishes, environment: Environment, status: Callable[[str], None]
    ) -> None:
        self._study, self._wishes, self._environment = study, wishes, environment
        self._status, self._start = status, perf_counter()
        self._machine = Level(applies=False, reason="it needs --against or --devices")
        self._elsewhere: Elsewhere | None = None
        self._reference: Reference | None = None
        self._locations: dict[LevelName, Location] = {}
        self._remedies: list[Remedy] = []

    def run(self) -> StopReason:
        study, wishes = self._study, self._wishes
        if wishes.against:
            self._machine = Level(reason="it was not reached")
        study.run()
        if wishes.against:
            held = machines.hold_against(study, *wishes.against, self._environment)
            self._machine, self._elsewhere = held
            if self._machine.differences and self._elsewhere.its_options and wishes.remedies:
                self._remedies.append(machines.try_its_options(study, wishes.against[0]))
        own = self._levels().own_differences()
        if wishes.save:
            self._status("taking the fingerprint")
            unsteady = [name for name in own if name in ("call", "process", "build")]
            wishes.save(machines.take_fingerprint(study, self._environment, unsteady))
        if wishes.reference:
            model = wishes.reference if isinstance(wishes.reference, str) else None
            expected = expect(study.built.request, study.samples, model, self._status)
            self._reference = expected.compare(study.baseline.outputs, study.plan.effort.tolerance)
        for name in own if wishes.locate else ():
            if name == "machine" and wishes.against:
                self._status("comparing layers with the fingerprint")
                self._locations[name] = machines.locate_against(study, wishes.against[0])
            else:
                self._locations[name] = study.locate(name)
        hazards, levels = study.baseline.survey.hazards or [], self._levels().named()
        hopeless = {node for hazard in hazards if not hazard.setting for node in hazard.nodes}
        curable = [name for name in own if levels[name].first_layer not in hopeless]
        for remedy in try_settings(study, curable, self._status) if wishes.remedies else ():
            self._remedies.append(remedy)
        return "runs"

    def _levels(self) -> Levels:
        levels, against = self._study.levels(), self._wishes.against
        levels.machine = structs.replace(self._machine)
        verdicts.judge_levels(
            levels,
            self._study.baseline.survey.precision,
            against[0].precision if against else None,
            process_is_build=self._study.built.build.tunes_at_load,
        )
        for name, location in self._locations.items():
            levels.named()[name].location = location
        verdicts.name_first_layers(levels)
        return levels

    def record(self, reason: StopReason, findings: list[Finding]) -> Determinism:
        study, result = self._study, self._study.built.result
        survey, reference = study.baseline.survey, self._reference
        if reference:
            reference.size = size_of(reference.differences, [survey.precision])
            reference.is_named = isinstance(self._wishes.reference, str)
            if reference.exact is not None and study.uncompared:
                reference.exact, reference.reason = None, "not every output was compared"
        compared = dict.fromkeys(name for found in study.baseline.outputs for name in found)
        record = Determinism(
            model=result.model,
            levels=self._levels(),
            precision=survey.precision,
            samples=len(study.samples),
            outputs=[name for name in compared if name not in study.uncompared],
            unwritten=study.baseline.unwritten,
            reference=reference,
            hazards=survey.hazards,
            remedies=self._remedies,
            changed_tactics=study.changed_tactics,
            against=self._elsewhere,
            stop=Stop(reason, perf_counter() - self._start),
            build=result.build,
            options=study.built.request.options,
            environment=self._environment,
        )
        if study.batching and record.levels.batch_position.tries:
            record.batch_axes, record.batch_assumed = study.batching.axes, study.batching.assumed
        return conclude(record, study.plan, self._wishes, findings, self.caveats(record))

    def caveats(self, record: Determinism) -> list[Finding | None]:
        study = self._study
        non_finite = {name for found in study.baseline.outputs for name in non_finite_in(found)}
        return [
            rules.weights_differ() if study.weights_differ else None,
            rules.non_finite(sorted(non_finite - {*record.unwritten, *study.uncompared})),
        ]
