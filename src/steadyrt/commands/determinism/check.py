"""Runs the steps of `determinism` after its first build, and makes the record."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import NamedTuple

from msgspec import structs

from steadyrt.analysis.output_checks import difference_size
from steadyrt.commands.determinism import findings, machines, verdicts
from steadyrt.commands.determinism.levels import NOT_REACHED, LevelPlan, LevelRunner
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
from steadyrt.runner.reference import run_reference


class CheckOptions(NamedTuple):
    reference: str | bool
    locate: bool
    remedies: bool
    required: list[str]
    against: tuple[SavedFingerprint, str] | None = None
    """A fingerprint, and the name of its file."""
    save: Callable[[SavedFingerprint], None] | None = None
    named_levels: Sequence[str] = ()
    lock_command: Sequence[str] = ()


def finish_record(
    record: Determinism,
    plan: LevelPlan,
    options: CheckOptions,
    run_findings: Sequence[Finding],
    caveats: Sequence[Finding | None],
    *,
    is_complete: bool = True,
) -> Determinism:
    """Add the gate, the lock command and the findings. `is_complete`: every device took part."""
    if required := options.required:
        # "all" is what the user named, and the other levels that can occur with these options.
        levels, fixed = record.levels.named(), ["threads"] if record.options.threads else []
        every: list[str] = [
            name
            for name in plan.levels
            if name in options.named_levels or (levels[name].applies and name not in fixed)
        ]
        if isinstance(options.reference, str):
            every.append("reference")
        record.gate = verdicts.check_gate(
            record,
            [name for one in required for name in (every if one == "all" else [one])],
            plan.effort.tolerance,
            reference_may_round="reference" not in required,
            is_complete=is_complete and record.stop.reason == "runs",
        )
    if findings.a_lock_helps(record) and findings.weights_differ() not in caveats:
        record.lock_command = list(options.lock_command)
    record.findings = by_severity([*run_findings, *findings.apply(record, plan.levels), *caveats])
    return record


class DeterminismCheck:
    def __init__(
        self,
        study: LevelRunner,
        options: CheckOptions,
        environment: Environment,
        status: Callable[[str], None],
    ) -> None:
        self._study, self._options, self._environment = study, options, environment
        self._status, self._start = status, perf_counter()
        self._machine = Level(applies=False, reason="it needs --against or --devices")
        self._elsewhere: Elsewhere | None = None
        self._reference: Reference | None = None
        self._locations: dict[LevelName, Location] = {}
        self._remedies: list[Remedy] = []

    def run(self) -> StopReason:
        study, options, against = self._study, self._options, self._options.against
        if against:
            self._machine = Level(reason=NOT_REACHED)
        study.run()
        if against:
            self._machine, self._elsewhere = machines.compare_with(
                study, *against, self._environment
            )
            if self._machine.differences and self._elsewhere.its_options and options.remedies:
                self._remedies.append(machines.try_saved_options(study, against[0]))
        differing = self._levels().own_differences()
        if options.save:
            self._status("taking the fingerprint")
            options.save(machines.take_fingerprint(study, self._environment, differing))
        if options.reference:
            self._reference = self._compare_with_reference()
        for name in differing if options.locate else ():
            if name == "machine" and against:
                self._locations[name] = machines.locate_against(study, against[0])
            else:
                self._locations[name] = study.locate(name)
        hazards, levels = study.baseline.survey.hazards or [], self._levels().named()
        unfixable = {node for hazard in hazards if not hazard.setting for node in hazard.nodes}
        fixable = [name for name in differing if levels[name].first_layer not in unfixable]
        for remedy in try_settings(study, fixable) if options.remedies else ():
            self._remedies.append(remedy)
        return "runs"

    def _compare_with_reference(self) -> Reference:
        study, named = self._study, self._options.reference
        model = named if isinstance(named, str) else None
        expected = run_reference(study.built.request, study.samples, model, self._status)
        reference = expected.compare(study.baseline.outputs, study.tolerance)
        reference.size = difference_size(reference.differences, [study.baseline.survey.precision])
        reference.is_named = model is not None
        if reference.exact is not None and study.uncompared:
            reference.exact, reference.reason = None, verdicts.NOT_ALL_COMPARED
        return reference

    def _levels(self) -> Levels:
        levels, against = self._study.levels(), self._options.against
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

    def record(self, reason: StopReason, run_findings: list[Finding]) -> Determinism:
        """Return the record of as much as is done."""
        study, survey = self._study, self._study.baseline.survey
        outputs = dict.fromkeys(name for sample in study.baseline.outputs for name in sample)
        record = Determinism(
            model=study.built.model,
            levels=self._levels(),
            precision=survey.precision,
            samples=len(study.samples),
            outputs=[name for name in outputs if name not in study.uncompared],
            unwritten=study.baseline.unwritten,
            reference=self._reference,
            hazards=survey.hazards,
            remedies=self._remedies,
            changed_tactics=study.changed_tactics,
            against=self._elsewhere,
            stop=Stop(reason, perf_counter() - self._start),
            build=study.built.build,
            options=study.built.request.options,
            environment=self._environment,
        )
        if study.batching and record.levels.batch_position.tries:
            record.batch_axes, record.batch_assumed = study.batching.axes, study.batching.assumed
        return finish_record(record, study.plan, self._options, run_findings, self.caveats(record))

    def caveats(self, record: Determinism) -> list[Finding | None]:
        """Return the findings that cannot be derived from the record alone."""
        study = self._study
        non_finite = {name for sample in study.baseline.outputs for name in non_finite_in(sample)}
        return [
            findings.weights_differ() if study.weights_differ else None,
            findings.non_finite(sorted(non_finite - {*record.unwritten, *study.uncompared})),
        ]
