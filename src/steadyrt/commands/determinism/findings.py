"""What a table of levels should make its reader do."""

from collections.abc import Collection, Iterator

from steadyrt.analysis import output_checks
from steadyrt.analysis.output_checks import rounding_limit
from steadyrt.analysis.run_rules import inputs_filled
from steadyrt.commands.determinism.verdicts import accounts_for
from steadyrt.records.determinism import Determinism, Level, LevelName
from steadyrt.records.finding import Finding, first_names

_SPOKEN: dict[LevelName, str] = {
    "call": "from call to call",
    "process": "from process to process",
    "concurrency": "when queries run at once",
    "threads": "with the number of threads",
    "batch_neighbours": "with the other rows of the batch",
    "batch_position": "with a row's place in the batch",
    "batch_size": "with the batch's size",
    "build": "from build to build",
    "machine": "from machine to machine",
}
_WAYS_OUT: dict[LevelName, str] = {
    "call": "Replace what differs, or compare outputs with a tolerance.",
    "process": "Look for state that is set up at load, or by the first query.",
    "concurrency": "Look for memory that queries share, in a plugin or in the model's state.",
    "threads": "Use one number of threads everywhere: --threads here, and the same in the "
    "application.",
    "batch_position": "Run requests alone where their bits must repeat.",
    "batch_size": "Pad every batch to one size where the bits must repeat.",
    "build": "Keep one build, or compare outputs with a tolerance.",
    "machine": "Compare outputs across machines with a tolerance.",
}
_TO_COMPARE = {
    output_checks.NON_FINITE: "Pass --inputs for which the model gives numbers.",
    output_checks.EMPTY: "Pass --inputs for which the model gives results.",
    output_checks.UNREAD: "Return tensors, arrays, numbers or text, in a linear layout.",
    output_checks.NO_ROWS: "Return a row or list entry for each request, or skip the batch levels.",
    output_checks.PARTIAL: "So no tolerance can be checked. Save it again, with fewer --samples or "
    "smaller --shapes.",
    output_checks.ABSENT: "Save the fingerprint again.",
}


def spoken(record: Determinism, name: LevelName) -> str:
    """The machine is named as the cause only if it, and nothing else, has changed."""
    against = record.against
    if name == "machine" and against and (against.its_options or "device" not in against.changed):
        return f"from those in {against.source}"
    return _SPOKEN[name]


def cure(record: Determinism, name: LevelName) -> str | None:
    """The flags with which that level was seen to be exact."""
    return next((remedy.flags for remedy in record.remedies if name in remedy.fixed), None)


def _way_out(record: Determinism, name: LevelName) -> str:
    if flags := cure(record, name):
        return f"Run with {flags}."
    layer = record.levels.named()[name].first_layer
    for hazard in record.hazards or []:
        if name == "call" and hazard.advice and layer in hazard.nodes:
            return f"{hazard.advice[0].upper()}{hazard.advice[1:]}."
    if name == "machine" and record.against:
        options = record.against.its_options
        if options and not any("machine" in remedy.levels for remedy in record.remedies):
            return f"It was taken with other options. Run with {options}."
        if not record.against.changed:
            return "Look for a file or variable that the model reads, or for builds that differ."
    return _WAYS_OUT[name]


def _in(level: Level) -> str:
    return f", first in {level.first_layer}" if level.first_layer else ""


def differing_levels(record: Determinism) -> Iterator[Finding]:
    for name, level in record.levels.own_differences().items():
        if name == "batch_neighbours":
            subject, other_axis = "A request", ""
            if record.batch_assumed:
                subject = "If axis 0 is the batch, a request"
                other_axis = " Or name the right axis with --batch-axis."
            yield Finding(
                id="rows-leak",
                severity="warning",
                message=f"{subject}'s result depends on the other rows{_in(level)}.",
                remedy="Look for a reduction, normalisation or dynamic quantisation across the "
                f"batch.{other_axis}",
            )
        elif level.size == "large":
            yield Finding(
                id="beyond-rounding",
                severity="warning",
                message=f"Outputs differ {spoken(record, name)} beyond rounding{_in(level)}.",
                remedy=_way_out(record, name),
            )
        else:
            yield Finding(
                id="bits-differ",
                severity="info",
                message=f"The bits differ {spoken(record, name)}{_in(level)}.",
                remedy=_way_out(record, name),
            )


def unwritten(record: Determinism) -> Finding | None:
    if not record.unwritten:
        return None
    listed = ", ".join(f"{count:,} of {name}" for name, count in record.unwritten.items())
    return Finding(
        id="outputs-unwritten",
        severity="error",
        message=f"A query leaves elements as the memory held them before: {listed}.",
        remedy="Have the last layer or plugin write them all, or never read them.",
    )


def far_from_reference(record: Determinism) -> Finding | None:
    reference, limit = record.reference, rounding_limit(record.precision)
    if not reference or reference.size != "large":
        return None
    if accounts_for(record.levels.call.differences, reference.differences):
        return None
    usual = f"Rounding in {record.precision.upper()} stays within {limit:.1g} of the scale. "
    cause = "Either the build is wrong, or the model amplifies small errors."
    remedy = "Try real inputs and a wider type. If it persists, report it with this record."
    if reference.is_named:
        cause = "Either the two are not the same model, or it amplifies small errors."
        remedy = "Check the weights and the export, and try real inputs."
    return Finding(
        id="far-from-reference",
        severity="warning",
        message=f"The outputs are further from {reference.name} than rounding explains. "
        f"{usual if limit else ''}{cause}",
        remedy=remedy,
    )


def untested(record: Determinism, asked: Collection[LevelName]) -> Iterator[Finding]:
    reasons: dict[str | None, list[str]] = {}
    for name, level in record.levels.named().items():
        if name == "machine" and record.devices:
            continue  # Each device that took no part has a finding of its own.
        if level.exact is None and level.applies and not level.tries and name in asked:
            reasons.setdefault(level.reason, []).append(name)
    for reason, names in reasons.items() if record.stop.reason == "runs" else ():
        yield Finding(
            id="level-not-tested",
            severity="warning",
            message=f"{', '.join(names)} could not be tried: {(reason or '').rstrip('.')}.",
            remedy="Nothing is known about that. --levels leaves it out.",
        )


def uncompared_outputs(record: Determinism) -> dict[str, list[str]]:
    """By reason."""
    found: dict[str, dict[str, None]] = {}
    for level in record.levels.named().values():
        for name, why in level.uncompared.items():
            found.setdefault(why, {})[name] = None
    return {why: list(names) for why, names in found.items()}


def not_compared(record: Determinism) -> Iterator[Finding]:
    for why, names in uncompared_outputs(record).items():
        message = f"Not compared in full: {first_names(names)}. Reason: {why}."
        yield Finding("output-not-compared", "warning", message, _TO_COMPARE.get(why, ""))


def a_lock_helps(record: Determinism) -> bool:
    build = record.build
    can_lock = not (build.lock or build.tunes_at_load or record.model.kind == "engine")
    across_devices = bool(record.devices and own_builds(record))
    return can_lock and (across_devices or "build" in record.levels.own_differences())


def weights_differ() -> Finding:
    return Finding(
        id="weights-differ",
        severity="warning",
        message="The factory gives other weights in each process, so the outputs have to differ.",
        remedy="Load a checkpoint in it.",
    )


def other_inputs(devices: Collection[str]) -> Finding | None:
    if not devices:
        return None
    return Finding(
        id="inputs-differ",
        severity="warning",
        message=f"{', '.join(devices)} made other input values, so the machine level omits it.",
        remedy="Pass the values with --inputs.",
    )


def own_builds(record: Determinism) -> Finding | None:
    """The devices differ, and each rolled the builder's dice for itself."""
    build = record.build
    if record.levels.machine.exact is not False or build.lock:
        return None
    if not (build.tunes_at_build or build.tunes_at_load):
        return None
    return Finding(
        id="builds-not-shared",
        severity="warning",
        message="Each device made its own build, with a builder that times its kernels. So the "
        "difference between machines may be that between builds.",
        remedy="To tell them apart, lock one build on these devices, and pass its --lock.",
    )


def non_finite(outputs: Collection[str]) -> Finding | None:
    if not outputs:
        return None
    return Finding(
        id="non-finite-outputs",
        severity="warning",
        message=f"{', '.join(outputs)} holds NaN or infinity, which can hide a difference.",
        remedy="Pass real --inputs.",
    )


def gate_verdict(record: Determinism) -> Finding | None:
    if not (gate := record.gate) or gate.passed:
        return None
    standard = "within the tolerance" if gate.tolerance else "exact"
    if gate.passed is None:
        message = f"Required, and could not be shown to be {standard}: {', '.join(gate.undecided)}."
        remedy = "Remove the cause, or name only the other levels in --require."
        if "call" in gate.undecided:
            remedy = "Every gate needs the call level, so remove the cause."
        return Finding("gate-undecided", "error", message, remedy)
    message = f"Required, and not {standard}: {', '.join(gate.differing)}."
    return Finding("gate-failed", "error", message, "")


def apply(record: Determinism, asked: Collection[LevelName]) -> list[Finding | None]:
    return [
        gate_verdict(record),
        *not_compared(record),
        unwritten(record),
        far_from_reference(record),
        *differing_levels(record),
        *untested(record, asked),
        inputs_filled(record.build.inputs),
        *record.build.findings,
    ]
