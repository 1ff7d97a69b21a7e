"""Says how the sides' outputs compare with the reference's."""

from collections.abc import Iterator

from steadyrt.commands.compare.disagreement import disagreeing
from steadyrt.records.accuracy import Accuracy
from steadyrt.records.comparison import Comparison, OutputCheck, Side
from steadyrt.records.finding import Finding, first_names
from steadyrt.render.numbers import percent, rounded
from steadyrt.render.text import counted
from steadyrt.search.accuracy import describe_similarity


def disagreements(record: Comparison) -> str:
    """Return the headline's warning, for the sides that no limit has judged."""
    sides = (side for side in record.sides if side.accuracy and side.accuracy.passed is None)
    return " ".join(_disagreement(side) for side in sides if disagreeing(side))


def _disagreement(side: Side) -> str:
    assert side.accuracy
    assert side.outputs
    worst = disagreeing(side)[0]
    return (
        f"The outputs of {side.label} disagree with those of {side.accuracy.reference}: "
        f"{worst} differs by {percent(side.outputs.errors[worst])}."
    )


def output_facts(record: Comparison) -> Iterator[tuple[str, str]]:
    for side in record.sides:
        if side.accuracy and side.outputs:
            yield f"output of {side.label}", describe_accuracy(side.accuracy, side.outputs)
            yield "", _describe_inputs(side.outputs)
            paired = side.outputs.paired_inputs | side.outputs.paired_outputs
            listed = first_names([f"{own} with {other}" for own, other in paired.items()])
            yield "", listed and f"paired {listed}"
            yield "", (names := first_names(side.outputs.unpaired)) and f"not compared: {names}"


def describe_accuracy(accuracy: Accuracy, check: OutputCheck) -> str:
    found, other = accuracy.differences, accuracy.reference
    if changed := next((one for one in found if one.shapes), None):
        return f"{changed.output} has the shape {changed.shapes[1]}, and not {changed.shapes[0]}"
    parts = [f"against {other}" if found else f"equal to {other}"]
    if accuracy.size == "rounding":
        parts = [f"within {check.precision} rounding of {other}"]
    if found or accuracy.score is not None:
        figures = accuracy.cosine, accuracy.agreement, accuracy.top_k, accuracy.score
        parts.append(describe_similarity(*figures))
    if largest := max((one.max_abs or 0 for one in found), default=0):
        parts.append(f"largest error {rounded(largest, 2) if largest > 1e-3 else f'{largest:.1e}'}")
    if any(one.non_finite for one in found):
        parts.append("NaN or infinity in only one of them")
    return f"{parts[0]}: {', '.join(filter(None, parts[1:]))}".removesuffix(": ")


def _describe_inputs(check: OutputCheck) -> str:
    if not check.inputs_of:
        return "on the programs' own inputs"
    samples = counted(check.samples, "generated sample" if check.is_generated else "sample")
    cut = ", cut to each side's batch size" if check.is_cut else ""
    return f"on {samples} of {check.inputs_of}{cut}"


def output_findings(record: Comparison) -> Iterator[Finding]:
    has_limits = bool(record.gate and record.gate.accuracy_limits)
    for side in record.sides:
        if not (accuracy := side.accuracy):
            continue
        if (names := disagreeing(side)) and accuracy.passed is not False:
            message = f"{side.label} does not compute what {accuracy.reference} does: "
            message += f"{first_names(names)} differs by more than rounding or quantising explains."
            remedy = "If they should agree, check the model, and set a limit such as --min-cosine "
            remedy += "0.99 on your own --inputs. If not, pass --no-reference."
            if has_limits:
                remedy = "Check that your accuracy limit is the right one."
            yield Finding("outputs-disagree", "warning", message, remedy)
        if accuracy.reason and not has_limits:
            yield Finding("outputs-not-compared", "info", accuracy.reason, "", side.label)
