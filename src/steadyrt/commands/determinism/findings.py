"""The findings of `steadyrt determinism`."""

from collections.abc import Collection, Iterator

from steadyrt.analysis import output_checks
from steadyrt.analysis.run_findings import guessed_inputs
from steadyrt.commands.determinism.verdicts import explains
from steadyrt.records.determinism import Determinism, LevelName
from steadyrt.records.finding import Finding, first_names

_LEVEL_PHRASES: dict[LevelName, str] = {
    "call": "from call to call",
    "process": "from process to process",
    "concurrency": "when queries run at the same time",
    "threads": "with the number of threads",
    "batch_neighbours": "with the other rows of the batch",
    "batch_position": "with a row's position in the batch",
    "batch_size": "with the batch size",
    "build": "from build to build",
    "machine": "from machine to machine",
}
_LEVEL_REMEDIES: dict[LevelName, str] = {
    "call": "Replace the layer that differs, or compare outputs with a tolerance.",
    "process": "Look for state that the model sets when it loads, or in its first query.",
    "concurrency": "Look for memory that queries share, in a plugin or in the model's state.",
    "threads": "Use the same number of threads in --threads and in your application.",
    "batch_position": "If results must be bit-exact, run each request alone.",
    "batch_size": "If results must be bit-exact, pad every batch to one size.",
    "build": "Keep one build, or compare outputs with a tolerance.",
    "machine": "Compare outputs across machines with a tolerance.",
}
_UNCOMPARED_REMEDIES = {
    output_checks.NON_FINITE: "Pass --inputs for which the model gives numbers.",
    output_checks.EMPTY: "Pass --inputs for which the model gives results.",
    output_checks.UNREAD: "Return tensors, arrays, numbers or text, in a linear layout.",
    output_checks.NO_ROWS: "Return a row or list entry for each request, or skip the batch levels.",
    output_checks.PARTIAL: "No tolerance can be checked. Save the fingerprint again, with fewer "
    "--samples or smaller --shapes.",
    output_checks.ROUNDED: "A difference in those digits is real, but equal digits do not prove "
    "equal bits. Use trtexec 8.6 or later, --backend tensorrt, or --output-formats fp16:chw.",
    output_checks.ABSENT: "Save the fingerprint again.",
}
OUT_OF_TIME = Finding(
    id="check-incomplete",
    severity="warning",
    message="--max-time ended the check early. The result covers only the trials that it shows.",
    remedy="Give it more time, or fewer --levels.",
)
WEIGHTS_DIFFER = Finding(
    id="weights-differ",
    severity="warning",
    message="The factory gives other weights in each process, so the outputs have to differ.",
    remedy="Load a checkpoint in the factory.",
)


def level_phrase(record: Determinism, name: LevelName) -> str:
    """Return the words after "Outputs differ". They name the machine only if it alone changed."""
    against = record.against
    if name == "machine" and against and (against.its_options or "device" not in against.changed):
        return f"from those in {against.source}"
    return _LEVEL_PHRASES[name]


def fixing_flags(record: Determinism, name: LevelName) -> str | None:
    return next((remedy.flags for remedy in record.remedies if name in remedy.fixed), None)


def _remedy(record: Determinism, name: LevelName) -> str:
    if flags := fixing_flags(record, name):
        return f"Run with {flags}."
    for hazard in record.hazards or []:
        if name == "call" and hazard.advice and record.levels.call.first_layer in hazard.nodes:
            return f"{hazard.advice[0].upper()}{hazard.advice[1:]}."
    if record.build.is_program and name in ("process", "build") and not record.build.tunes_at_build:
        return "If the program builds an engine, let it keep its timing cache in STEADYRT_CACHE."
    if name == "machine" and record.against:
        options = record.against.its_options
        if options and not any("machine" in remedy.levels for remedy in record.remedies):
            return f"The fingerprint was taken with other options. Run with {options}."
        if not record.against.changed:
            return "Look for a file or variable that the model reads, or for builds that differ."
    return _LEVEL_REMEDIES[name]


def differing_levels(record: Determinism) -> Iterator[Finding]:
    for name, level in record.levels.own_differences().items():
        where = f", first in {level.first_layer}" if level.first_layer else ""
        if name == "batch_neighbours":
            subject = "If axis 0 is the batch, a request" if record.batch_assumed else "A request"
            remedy = "Look for a reduction, normalisation or dynamic quantisation across the batch."
            if record.batch_assumed:
                remedy += " Or name the right axis with --batch-axis."
            message = f"{subject}'s result depends on the other rows{where}."
            yield Finding("rows-leak", "warning", message, remedy)
        elif level.size == "large":
            message = f"Outputs differ {level_phrase(record, name)} beyond rounding{where}."
            yield Finding("beyond-rounding", "warning", message, _remedy(record, name))
        else:
            message = f"The output bits differ {level_phrase(record, name)}{where}."
            yield Finding("bits-differ", "info", message, _remedy(record, name))


def unwritten(record: Determinism) -> Finding | None:
    if not record.unwritten:
        return None
    listed = ", ".join(f"{count:,} of {name}" for name, count in record.unwritten.items())
    return Finding(
        id="outputs-unwritten",
        severity="error",
        message=f"A query does not write some output elements, so they keep old values: {listed}.",
        remedy="Make the last layer or plugin write all elements, or never read these.",
    )


def far_from_reference(record: Determinism) -> Finding | None:
    reference, limit = record.reference, output_checks.rounding_limit(record.precision)
    if not reference or reference.size != "large":
        return None
    if explains(record.levels.call.differences, reference.differences):
        return None
    message = f"The outputs are further from {reference.name} than rounding explains. "
    if limit:
        message += f"Rounding in {record.precision.upper()} stays within {limit:.1g} of the scale. "
    cause = "Either the build is wrong, or the model amplifies small errors."
    remedy = "Try real inputs and a higher precision. If it persists, report it with this record."
    if reference.is_named:
        cause = "Either the two are not the same model, or the model amplifies small errors."
        remedy = "Check the weights and the export, and try real inputs."
    return Finding("far-from-reference", "warning", message + cause, remedy)


def untested(record: Determinism, asked: Collection[str]) -> Iterator[Finding]:
    reasons: dict[str | None, list[str]] = {}
    for name, level in record.levels.named().items():
        if name == "machine" and record.devices:
            continue  # Each device that did not take part has a finding of its own.
        if level.exact is None and level.applies and not level.tries and name in asked:
            reasons.setdefault(level.reason, []).append(name)
    for reason, names in reasons.items() if record.stop.reason == "runs" else ():
        yield Finding(
            id="level-not-tested",
            severity="warning",
            message=f"{', '.join(names)} could not be tested: {(reason or '').rstrip('.')}.",
            remedy="The result says nothing about this. To skip a level, leave it out of --levels.",
        )


def uncompared_outputs(record: Determinism) -> dict[str, list[str]]:
    """Return the names of the outputs that were not compared in full, by reason."""
    found: dict[str, dict[str, None]] = {}
    for level in record.levels.named().values():
        for name, why in level.uncompared.items():
            found.setdefault(why, {})[name] = None
    return {why: list(names) for why, names in found.items()}


def not_compared(record: Determinism) -> Iterator[Finding]:
    for why, names in uncompared_outputs(record).items():
        message = f"These outputs were not compared in full: {first_names(names)}. Reason: {why}."
        yield Finding("output-not-compared", "warning", message, _UNCOMPARED_REMEDIES.get(why, ""))


def a_lock_helps(record: Determinism) -> bool:
    build = record.build
    if build.lock or build.tunes_at_load or record.model.kind == "engine":
        return False
    if build.is_program and not build.tunes_at_build:
        return False
    builds_differ = bool(builds_not_shared(record)) or "build" in record.levels.own_differences()
    return builds_differ and WEIGHTS_DIFFER not in record.findings


def inputs_differ(record: Determinism) -> Finding | None:
    if not (names := [device.place.name for device in record.devices if not device.outputs]):
        return None
    message = f"The machine level skips {', '.join(names)}, where the generated inputs differ."
    return Finding("inputs-differ", "warning", message, "Pass the values with --inputs.")


def builds_not_shared(record: Determinism) -> Finding | None:
    """Warn if the devices differ, and each of them autotuned its own build."""
    build = record.build
    is_autotuned = not build.lock and (build.tunes_at_build or build.tunes_at_load)
    if not (record.devices and is_autotuned) or record.levels.machine.exact is not False:
        return None
    return Finding(
        id="builds-not-shared",
        severity="warning",
        message="Each device made its own build, with a builder that times its kernels. So the "
        "difference may come from the builds, and not from the machines.",
        remedy="To distinguish the two, lock one build on these devices, and pass its --lock.",
    )


def non_finite(outputs: Collection[str]) -> Finding:
    message = f"There is NaN or infinity in {', '.join(outputs)}, which can hide a difference."
    return Finding("non-finite-outputs", "warning", message, "Pass real --inputs.")


def gate_verdict(record: Determinism) -> Finding | None:
    if not (gate := record.gate) or gate.passed:
        return None
    required = f"required to be {'within the tolerance' if gate.tolerance else 'exact'}"
    if gate.passed is None:
        message = f"These are {required}, but were not fully checked: {', '.join(gate.undecided)}."
        remedy = "Remove the cause, or name only the other levels in --require."
        if OUT_OF_TIME in record.findings:
            remedy = "Raise --max-time."
        elif "call" in gate.undecided and record.levels.call.applies:
            remedy = "Every gate needs the call level, so remove the cause."
        return Finding("gate-undecided", "error", message, remedy)
    message = f"These are {required}, but are not: {', '.join(gate.differing)}."
    return Finding("gate-failed", "error", message, "")


def determinism_findings(record: Determinism, asked: Collection[str]) -> list[Finding | None]:
    return [
        gate_verdict(record),
        *not_compared(record),
        unwritten(record),
        far_from_reference(record),
        *differing_levels(record),
        *untested(record, asked),
        guessed_inputs(record.build.inputs),
        *record.build.findings,
        *dict.fromkeys(record.findings),
        inputs_differ(record),
        builds_not_shared(record),
    ]
