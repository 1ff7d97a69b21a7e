"""What a search should make its reader do."""

from collections.abc import Iterator

from steadyrt.analysis.run_rules import inputs_filled
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.locking import LockSearch, Progress
from steadyrt.stats.racing import RISK


def search_findings(record: LockSearch, progress: Progress) -> list[Finding]:
    unheld = sum(
        c.state == "rejected" and c.number in progress.entries for c in progress.candidates
    )
    own = record.rebuild.findings if record.rebuild and record.verified else []
    found = [*_rules(record, progress.unjudged, unheld), inputs_filled(record.build.inputs)]
    return by_severity(dict.fromkeys([*record.findings, *found, *own, *record.build.findings]))


def _rules(record: LockSearch, unjudged: str | None, unheld: int) -> Iterator[Finding]:
    """`unjudged` is why there was no reference; `unheld` counts rebuilds that did not match."""
    if not record.verified:
        reason = next(one.reason for one in reversed(record.candidates) if one.reason)
        remedy = "Pass --atol or --rtol for the error that you accept, or --no-reference."
        if unheld:
            remedy = "This builder does not hold its choices. Keep the engine itself."
        yield Finding("nothing-locked", "error", f"No candidate could be locked. {reason}", remedy)
    elif unheld:
        yield Finding(
            id="lock-unreliable",
            severity="warning",
            message=f"Candidates that a rebuild did not give again: {unheld}. This one's did.",
            remedy="Expect steadyrt build to fail at times, and build again when it does.",
        )
    if (record.risk or 0) > RISK:
        yield Finding(
            id="race-undecided",
            severity="warning",
            message=f"The race ended before it could rule out a candidate that is over "
            f"{record.margin * 100:g}% faster.",
            remedy="Use a quieter machine, a longer --max-time or --run-time, or a wider --margin.",
        )
    if record.verdict == "slower":
        message = "In fresh runs the winner was slower than a typical build."
        yield Finding("winner-slower", "warning", message, "Search again on a quieter machine.")
    if unjudged:
        message = f"No candidate's accuracy was checked: {unjudged.rstrip('.')}."
        remedy = "Name a model that the CPU can run with --reference."
        yield Finding("accuracy-unchecked", "warning", message, remedy)
