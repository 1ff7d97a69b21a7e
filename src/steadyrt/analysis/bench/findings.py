"""Findings on how far the result of a measurement can be trusted."""

from collections.abc import Iterator
from statistics import fmean, median

from steadyrt.analysis import run_findings
from steadyrt.analysis.run_findings import MIN_DRIFT, describe_unseen_share, rough_percent
from steadyrt.records.bench import Bench
from steadyrt.records.finding import Finding
from steadyrt.records.run import Run
from steadyrt.stats.intervals import SERIAL_LIKELY, SERIAL_SHOWN, serial_score

OUTLIER_DISTANCE, OUTLIER_FACTOR = 0.03, 5
CLOCK_BOUND_MS = 0.002
OVERLOAD = 0.95
_TIME_A_LOOP = "Time a loop of many calls instead of one call."


def bench_findings(record: Bench) -> Iterator[Finding | None]:
    runs, build = record.runs, record.build
    yield from build.findings
    yield from run_findings.measurement_findings(runs, build)
    yield from (_overloaded(record), _precision_not_reached(record))
    yield run_findings.unsteady_runs(runs, is_ours=not build.is_program)
    yield from _stability(runs)
    if record.estimates.latency_ms.value < CLOCK_BOUND_MS:
        message = "A query takes under 2 µs. About 0.1 µs of that is the cost of reading the clock."
        yield Finding("near-clock-cost", "warning", message, _TIME_A_LOOP)
    if build.device and not any(run.gpu for run in runs):
        message = "The GPU's clocks were not read, so throttling cannot be ruled out."
        remedy = "Reading them needs NVML, runs over 0.1 s and, with several GPUs, cuda-bindings."
        yield Finding("no-telemetry", "info", message, remedy)
    yield _scope(record)


def overloading_ms(record: Bench, min_load: float = 1.0) -> float | None:
    """Return the time to serve one query, if the rate needs at least this share of all time."""
    rate, estimates = record.build.loop.rate_qps, record.estimates
    if not (rate and estimates.wait_ms):
        return None
    serving_ms = estimates.latency_ms.value - estimates.wait_ms.value
    return serving_ms if rate * serving_ms / 1e3 >= min_load else None


def _overloaded(record: Bench) -> Finding | None:
    """Warn if queries arrive about as fast as they can be served, or faster."""
    rate, serving_ms = record.build.loop.rate_qps, overloading_ms(record, OVERLOAD)
    if not (rate and serving_ms):
        return None
    message = f"A query takes {serving_ms:.3g} ms, so {rate:g} queries per second need "
    message += f"{rate * serving_ms / 1e3:.0%} of the time. The queue reaches no steady state, and "
    message += "a longer run gives a higher latency."
    remedy = f"Keep the rate well under {1e3 / serving_ms:.3g} queries per second."
    return Finding("overloaded", "warning", message, remedy)


def _precision_not_reached(record: Bench) -> Finding | None:
    stop, margin = record.stop, record.estimates.margin
    hit_limit = stop.reason in ("max-time", "query-limit")
    if not hit_limit or stop.precision is None or record.estimates.untimed_samples:
        return None
    remedy = "Raise --max-time."
    if margin is not None and margin <= stop.precision:
        message = "The measurement ended with too little data to rely on the interval's width."
        return Finding("precision-not-reached", "warning", message, remedy)
    reached = "There is no interval"
    if margin is not None:
        reached = f"The widest interval of a mean is ±{rough_percent(margin)}"
    if stop.reason == "query-limit":
        remedy = _TIME_A_LOOP
    elif margin is not None and len(record.runs) >= 5:
        needed_s = float(f"{stop.elapsed_s * (margin / stop.precision) ** 2:.1g}")
        remedy = f"With this much noise, that takes roughly {needed_s:,.0f} s. Raise --max-time, "
        remedy += "stop other work on the machine, or accept a wider interval with --precision."
    message = f"{reached}. The measurement ended before it reached ±{stop.precision * 100:g}%."
    return Finding("precision-not-reached", "warning", message, remedy)


def _stability(runs: list[Run]) -> Iterator[Finding | None]:
    """Yield the findings on a latency that changed between the runs, or at their start."""
    yield _outlier_run(runs)
    yield _drift([run.latency_ms.mean for run in runs])
    if (slowed := sum(run.steady_state.verdict == "slowdown" for run in runs)) > len(runs) / 2:
        message = f"{slowed} of {len(runs)} runs started fast and then became slower. The steady "
        message += "state is the slower level."
        remedy = "Check for a power or temperature limit. Measure for longer, in case it continues."
        yield Finding("slowdown", "warning", message, remedy)
    for run in runs:
        steady, first = run.steady_state, run.warmup_queries
        if run.samples and (too_short := run_findings.warmup_too_short(run.samples, first, steady)):
            yield too_short
            break


def _outlier_run(runs: list[Run]) -> Finding | None:
    """Warn if one run is over 3% from the median, and five times as far as any other run."""
    if len(runs) < 5:
        return None
    median_ms = median(run.latency_ms.mean for run in runs)
    *_, second, outlier = sorted(runs, key=lambda run: abs(run.latency_ms.mean / median_ms - 1))
    rest, distance = (abs(run.latency_ms.mean / median_ms - 1) for run in (second, outlier))
    if distance < max(OUTLIER_DISTANCE, OUTLIER_FACTOR * rest):
        return None
    direction = "slower" if outlier.latency_ms.mean > median_ms else "faster"
    message = f"{outlier.source.capitalize()} was {distance:.0%} {direction} than the others, "
    message += f"which are within {rest:.1%} of {median_ms:.4g} ms. This outlier is counted, and "
    message += "widens the intervals."
    remedy = "Measure again. If it happens again, your application's processes will differ too."
    return Finding("odd-run", "warning", message, remedy)


def _drift(means: list[float]) -> Finding | None:
    """Report if consecutive runs are correlated, and their level changed by over 0.5%."""
    if (score := serial_score(means)) <= SERIAL_LIKELY:
        return None
    levels = [fmean(means[start : start + 3]) for start in range(len(means) - 2)]
    if (drift := max(levels) / min(levels) - 1) <= MIN_DRIFT:
        return None
    is_significant = score > SERIAL_SHOWN
    message = f"The machine's speed {'drifted' if is_significant else 'may have drifted'} by about "
    message += f"{rough_percent(drift)} during the measurement. The intervals are wider because of "
    message += "that, but a result at another time can still be outside them."
    remedy = "Stop other work on the machine, and check it with steadyrt doctor. To compare two "
    remedy += "models, give both to steadyrt compare, which cancels drift."
    return Finding("machine-moved", "warning" if is_significant else "info", message, remedy)


def _scope(record: Bench) -> Finding:
    """Say what the intervals cover."""
    unseen = describe_unseen_share(len(record.runs), "process")
    if (
        record.estimates.covers == "build"
        and record.build.tunes_at_load
        and record.build.is_program
    ):
        message = "The intervals cover starts of this program, on the machine as it was during the "
        message += f"measurement. If it builds in each start, they cover builds too. {unseen}."
        remedy = "Measure again before you rely on a small difference from another day."
        return Finding("process-is-build", "info", message, remedy)
    if record.estimates.covers == "build" and record.build.tunes_at_load:
        message = "cuDNN times its kernels again in each process, so every run is a new build. The "
        message += f"intervals include the difference between builds. {unseen}."
        remedy = "See its variants with steadyrt variance."
        return Finding("process-is-build", "info", message, remedy)
    if record.estimates.covers == "build":
        message = "The intervals cover this build only, on this machine as it was during the "
        message += f"measurement. Its speed can be different at another time. {unseen}."
        remedy = "Measure again before you rely on a small difference from another day."
        if record.build.tunes_at_build or record.model.kind == "engine":
            remedy = "Autotuning gives each build its own speed. steadyrt variance shows how much "
            remedy += "builds differ."
        return Finding("one-build", "info", message, remedy)
    message = "The intervals cover this run only. Other processes and other builds differ by more."
    if record.model.kind == "callable":
        remedy = "Run the program several times to see by how much."
        return Finding("one-run", "info", message, remedy)
    remedy = {
        "max-time": "Raise --max-time, so that five runs fit.",
        "runs": "Leave out --runs, or give 5 or more.",
    }.get(record.stop.reason, "Measure again, and let five runs finish.")
    return Finding("one-run", "warning", message, remedy)
