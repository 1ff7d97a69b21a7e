"""Estimates a configuration's figures, and decides whether it meets the limits."""

from collections.abc import Iterator
from statistics import fmean

from steadyrt.analysis.sampling.run_means import run_mean
from steadyrt.records.figures import Estimate
from steadyrt.records.options import Metric
from steadyrt.records.run import Run
from steadyrt.records.sweep import Check, Configuration, Sweep
from steadyrt.stats.intervals import series_interval
from steadyrt.stats.tail_bounds import percentile_bounds, queries_needed

Verdict = tuple[Check, bool | None, str]
"""A check that failed (False) or is undecided (None), with the reason."""


def race_time_ms(one: Configuration, run: Run, metric: Metric) -> float:
    """Return the time to minimise. For throughput, that is the time per item."""
    return run_mean(run, metric).mean_ms / (one.items if metric == "throughput" else 1)


def update(one: Configuration, record: Sweep, confidence: float = 0.95) -> None:
    """Set the figures and the verdict from the runs so far."""
    if runs := one.counted_runs:
        one.p50_ms = _mean([run.latency_ms.median for run in runs])
        one.items_per_s = _mean([(run.throughput_qps or 0) * one.items for run in runs])
        one.p99_ms = percentile_bounds(one.latencies_ms(), 99, confidence)
    if one.decided_by == "run":
        return
    # A failed check comes before an undecided one.
    found = sorted(_verdicts(one, record), key=lambda verdict: verdict[1] is None)
    one.decided_by, one.feasible, one.reason = found[0] if found else (None, True, None)


def fail(one: Configuration, error: Exception) -> None:
    one.decided_by, one.feasible, one.reason = "run", False, str(error)


def may_win(one: Configuration, record: Sweep) -> bool:
    """Return whether only its p99 can still exclude it, and has not clearly done so."""
    if one.decided_by == "run" or not one.runs:
        return False
    if any(check != "p99" for check, *_ in _verdicts(one, record)):
        return False
    if one.feasible is not False or not record.max_p99_ms:
        return True
    # It would get no further runs, so this takes more evidence than its verdict.
    return (percentile_bounds(one.latencies_ms(), 99, 0.995).low or 0) <= record.max_p99_ms


def _mean(values: list[float]) -> Estimate:
    return series_interval(fmean(values), values, sequential=False)


def _verdicts(one: Configuration, record: Sweep) -> Iterator[Verdict]:
    if one.accuracy and not one.accuracy.passed:
        yield "accuracy", one.accuracy.passed, one.accuracy.reason or ""
    if limit_mib := record.max_memory_mib:
        if one.memory_bytes is None:
            yield "memory", None, "Its memory could not be measured."
        elif one.memory_bytes > limit_mib * 2**20:
            yield "memory", False, f"It takes more memory than {limit_mib:g} MiB."
    if (limit_ms := record.max_p99_ms) and (p99 := one.p99_ms):
        if p99.low and p99.low > limit_ms:
            yield "p99", False, f"Its p99 is over {limit_ms:g} ms."
        elif p99.high is None:
            needed = f"{queries_needed(99)} independent queries, from two runs or more"
            yield "p99", None, f"A bound on its p99 takes {needed}."
        elif p99.high > limit_ms:
            yield "p99", None, f"Its p99 was not shown to be under {limit_ms:g} ms, or over it."
