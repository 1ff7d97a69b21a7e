"""The findings of a sweep."""

from collections.abc import Iterator
from statistics import fmean

from steadyrt.analysis.machine_findings import machine_findings
from steadyrt.analysis.run_findings import measurement_findings
from steadyrt.commands.sweep.verdicts import may_win
from steadyrt.records.finding import Finding, about, first_names
from steadyrt.records.sweep import Configuration, Sweep
from steadyrt.render.numbers import duration
from steadyrt.search.accuracy import accepting_flags, agreement_text, is_lossy
from steadyrt.stats.racing import RISK
from steadyrt.stats.tail_bounds import queries_needed

_LOW_AGREEMENT = 0.5


def sweep_findings(record: Sweep) -> Iterator[Finding | None]:
    if record.stop and record.stop.is_unfinished:
        return
    undecided = [one for one in record.configs if one.feasible is None]
    if not (best := record.named(record.best)):
        yield _nothing_feasible(record, undecided)
        if timed := next((one for one in record.configs if one.runs and one.build), None):
            assert timed.build
            yield from machine_findings(
                [r for one in record.configs for r in one.runs], timed.build
            )
        return
    assert best.build
    yield from (_faster_undecided(record, best, undecided), _doubtful_accuracy(record, best))
    if (record.risk or 0) > RISK:
        message = "The race ended undecided: another configuration may be more than "
        message += f"{record.margin * 100:g}% better."
        remedy = "Use a quieter machine, a longer --max-time, or a wider --margin."
        yield Finding("race-undecided", "warning", message, remedy)
    if failed := [one for one in record.configs if one.decided_by == "run"]:
        message = f"These could not be built or run, so they were not compared: {_names(failed)}."
        yield Finding("configuration-failed", "warning", message, "")
    own = [*best.build.findings, *measurement_findings(best.fresh_runs, best.build)]
    yield from about(best.name, own)
    if best.build.tunes_at_build:
        message = "Each configuration was built once, and its builder autotunes. Another build can "
        message += "have another speed, which may change the order of close configurations."
        yield Finding("one-build", "info", message, "Lock the best, to keep a good build of it.")


def _doubtful_accuracy(record: Sweep, best: Configuration) -> Finding | None:
    """Warn if the best passed the accuracy limits, but other evidence speaks against it."""
    if not (best.build and (found := best.accuracy) and is_lossy(found)):
        return None
    doubts = []
    if not any(one.values_sha256 for one in best.build.inputs):
        doubts.append("only on generated inputs")
    if found.agreement is not None and found.agreement < _LOW_AGREEMENT:
        doubts.append(f"with a top-{found.top_k} agreement of {agreement_text(found.agreement)}")
    alike = (one for one in record.configs if _but_batch(one) == _but_batch(best))
    if other := next((one for one in alike if one.accuracy and one.accuracy.passed is False), None):
        doubts.append(f"while {other.name} did not")
    message = f"{best.name} met the accuracy limits {', and '.join(doubts)}."
    remedy = "Pass real --inputs, and a limit that suits the task, such as --min-agreement."
    return Finding("accuracy-doubtful", "warning", message, remedy) if doubts else None


def _but_batch(one: Configuration) -> object:
    return one.model, one.options | {"batch": None}


def _names(rows: list[Configuration]) -> str:
    return first_names([one.name for one in rows], "; ")


def _nothing_feasible(record: Sweep, undecided: list[Configuration]) -> Finding:
    if not undecided:
        message, remedy = "Every configuration breaks a limit, or cannot be run.", ""
        return Finding("nothing-feasible", "error", message, remedy)
    message = "No configuration was shown to meet the limits. These are undecided: "
    message += f"{_names(undecided)}."
    easiest = min(
        undecided, key=lambda one: (one.decided_by != "p99", one.p50_ms and one.p50_ms.value)
    )
    return Finding("nothing-feasible", "error", message, _remedy(record, easiest))


def _faster_undecided(
    record: Sweep, best: Configuration, undecided: list[Configuration]
) -> Finding | None:
    """Warn of configurations that seem better than the best, but were not shown to be feasible."""
    faster = [
        one
        for one in undecided
        if one.name not in record.near_ties and _is_better(record, one, best)
    ]
    if not faster:
        return None
    message = "These seem to be better, but were not shown to meet the limits: "
    message += f"{_names(faster)}."
    return Finding("better-undecided", "warning", message, _remedy(record, faster[0]))


def _is_better(record: Sweep, one: Configuration, best: Configuration) -> bool:
    index, best_index = map(record.configs.index, (one, best))
    ratios = [r[index] / r[best_index] for r in record.rounds if index in r and best_index in r]
    # One that stayed in the race has lost it, whatever its first run showed.
    has_lost = may_win(one, record) and not one.fresh_runs and max(ratios, default=1) >= 1
    return bool(ratios) and not has_lost and fmean(ratios) < 1 - record.margin


def _remedy(record: Sweep, one: Configuration) -> str:
    if one.decided_by == "p99" and one.p99_ms and one.p50_ms:
        if one.p99_ms.high or one.fresh_runs:
            return f"Raise --max-time. The p99 of {one.name} is near the limit, or varies much."
        needed = duration(2 * queries_needed(99) * one.p50_ms.value)
        return (
            f"Raise --max-time: a bound on the p99 of {one.name} takes about {needed} of queries."
        )
    found = one.accuracy if one.decided_by == "accuracy" else None
    if found and found.differences and (flags := accepting_flags(found.differences, found.cosine)):
        return f"{one.reason} {' or '.join(flags)} would accept {one.name}."
    return one.reason or ""
