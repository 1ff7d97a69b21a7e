"""The findings of a search."""

from collections.abc import Iterator

from steadyrt.analysis.run_findings import guessed_inputs
from steadyrt.analysis.verification import SAME_TACTICS
from steadyrt.commands.lock.update import slower_than_before
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.locking import Candidate, LockSearch, Step
from steadyrt.search.accuracy import accepting_flags, describe_similarity
from steadyrt.stats.racing import RISK

# The latest step comes first: it is the one that stopped the search.
_REMEDIES: dict[Step, str] = {
    "speed": "The machine changed during the search. Search again when it is quiet.",
    "rebuild": "This builder does not repeat its choices. Keep the engine itself.",
    "accuracy": "No limit accepts such an error. To lock without the check, pass --no-reference.",
    "outputs": "Pass real values with --inputs, or try a wider precision.",
    "build": "Change the options.",
}
NOT_TUNED = Finding(
    id="not-tuned",
    severity="info",
    message="A tuning may make this build faster. It chooses each kernel by the model's time.",
    remedy="To start from this lock, run the command again with --tune, and without --builds.",
)


def search_findings(record: LockSearch) -> list[Finding]:
    own = record.rebuild.findings if record.rebuild and record.verified else []
    found = [*_rules(record), guessed_inputs(record.build.inputs), slower_than_before(record)]
    return by_severity(dict.fromkeys([*record.findings, *found, *own, *record.build.findings]))


def _rules(record: LockSearch) -> Iterator[Finding]:
    if not record.verified:
        yield _nothing_locked(record)
    elif failed := sum(one.rejected_for == "rebuild" for one in record.candidates):
        yield Finding(
            id="lock-unreliable",
            severity="warning",
            message=f"Candidates whose rebuild differed: {failed}. The winner's rebuild matched.",
            remedy="steadyrt build may sometimes fail. If it does, run it again.",
        )
    if record.tuning and record.tuning.failure:
        message = f"The tuning ended with an error. {record.tuning.failure}"
        yield Finding("tuning-failed", "warning", message, "")
    if (record.risk or 0) > RISK:
        yield Finding(
            id="race-undecided",
            severity="warning",
            message=f"The race ended undecided: another candidate may be more than "
            f"{record.margin * 100:g}% faster.",
            remedy="Use a quieter machine, longer runs, a longer --max-time, or a wider --margin.",
        )


def candidate_similarity(one: Candidate) -> str:
    agreement = one.top1_agreement if one.agreement is None and one.top_k == 1 else one.agreement
    return describe_similarity(one.cosine, agreement, one.top_k, one.score)


def _nothing_locked(record: LockSearch) -> Finding:
    candidates, rebuild = record.candidates, record.rebuild
    step = next(step for step in _REMEDIES if any(c.rejected_for == step for c in candidates))
    closest = max((c for c in candidates if c.rejected_for == step), key=lambda c: c.cosine or 0)
    message, remedy = f"No candidate could be locked. {closest.reason}", _REMEDIES[step]
    if step == "rebuild" and rebuild and rebuild.same_tactics and not rebuild.misses:
        remedy = f"{SAME_TACTICS} If not, search again."
    elif step == "accuracy":
        if similarity := candidate_similarity(closest):
            message += f" The closest has: {similarity}."
        if flags := accepting_flags(closest.differences, closest.cosine):
            remedy = f"If that error is acceptable, pass {' or '.join(flags)} as the only limit."
    return Finding("nothing-locked", "error", message, remedy)
