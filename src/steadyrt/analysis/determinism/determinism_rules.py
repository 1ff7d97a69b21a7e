"""What a table of levels should make its reader do."""

from collections.abc import Collection, Iterator

from steadyrt.analysis.determinism.verdicts import accounts_for, rounding_limit
from steadyrt.analysis.run_rules import inputs_filled
from steadyrt.records.determinism import Determinism, Level, LevelName
from steadyrt.records.finding import Finding

_SPOKEN: dict[LevelName, str] = {
    "call": "from call to call",
    "process": "from process to process",
    "concurrency": "when queries run at once",
    "batch_neighbours": "with the other rows of the batch",
    "batch_position": "with a row's place in the batch",
    "batch_size": "with the batch's size",
    "build": "from build to build",
    "machine": "from machine to machine",
}
_WAYS_OUT: dict[LevelName, str] = {
    "call": "Replace what differs, or compare outputs with a tolerance.",
    "process": "Look for state or timing that is set up at load.",
    "concurrency": "Look for memory that queries share, in a plugin or in the model's state.",
    "batch_position": "Run requests alone where their bits must repeat.",
    "batch_size": "Pad every batch to one size where the bits must repeat.",
    "build": "Keep one build with steadyrt lock, or compare outputs with a tolerance.",
    "machine": "Compare outputs across machines with a tolerance.",
}


def spoken(name: LevelName) -> str:
    return _SPOKEN[name]


def _in(level: Level) -> str:
    return f", first in {level.first_layer}" if level.first_layer else ""


def differing_levels(record: Determinism) -> Iterator[Finding]:
    for name, level in record.levels.own_differences().items():
        fix = next((remedy.flags for remedy in record.remedies if name in remedy.fixed), None)
        if name == "batch_neighbours":
            doubt = "If axis 0 is the batch, a request"
            subject = doubt if record.batch_assumed else "A request"
            yield Finding(
                id="rows-leak",
                severity="warning",
                message=f"{subject}'s result depends on the other rows{_in(level)}.",
                remedy="Look for a reduction, normalisation or dynamic quantisation across the "
                f"batch.{' Or name the right axis with --batch-axis.' * record.batch_assumed}",
            )
        elif level.size == "large":
            yield Finding(
                id="beyond-rounding",
                severity="warning",
                message=f"Outputs change {spoken(name)} beyond rounding{_in(level)}.",
                remedy=f"Run with {fix}." if fix else _WAYS_OUT[name],
            )
        else:
            yield Finding(
                id="bits-differ",
                severity="info",
                message=f"The bits change {spoken(name)}{_in(level)}.",
                remedy=f"Run with {fix}." if fix else _WAYS_OUT[name],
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
    return Finding(
        id="far-from-reference",
        severity="warning",
        message=f"The outputs are further from {reference.name} than rounding explains. "
        f"{usual if limit else ''}Either the build is wrong, or the model amplifies small errors.",
        remedy="Try real inputs and a wider type. If it persists, report it with this record.",
    )


def untested(record: Determinism, asked: Collection[LevelName]) -> Iterator[Finding]:
    reasons: dict[str | None, list[str]] = {}
    for name, level in record.levels.named().items():
        if level.exact is None and level.applies and name in asked:
            reasons.setdefault(level.reason, []).append(name)
    for reason, names in reasons.items() if record.stop.reason == "runs" else ():
        yield Finding(
            id="level-not-tested",
            severity="warning",
            message=f"{', '.join(names)} could not be tried: {(reason or '').rstrip('.')}.",
            remedy="Nothing is known about that. --levels leaves it out.",
        )


def not_compared(outputs: Collection[str], where: str, why: str) -> Finding | None:
    if not outputs:
        return None
    message = f"{', '.join(sorted(outputs))} was not compared{where}, since {why}."
    return Finding("output-not-compared", "info", message, "")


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
        remedy="To tell them apart, run steadyrt lock on these devices, and pass its --lock.",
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


def gate_failed(record: Determinism) -> Finding | None:
    if not record.gate or record.gate.passed:
        return None
    standard = "within the tolerance" if record.gate.tolerance else "exact"
    message = f"Required, and not shown to be {standard}: {', '.join(record.gate.failed)}."
    return Finding("gate-failed", "error", message, "")


def apply(record: Determinism, asked: Collection[LevelName]) -> list[Finding | None]:
    return [
        gate_failed(record),
        unwritten(record),
        far_from_reference(record),
        *differing_levels(record),
        *untested(record, asked),
        inputs_filled(record.build.inputs),
        *record.build.findings,
    ]
