"""Findings on how far a result can be trusted. Each rule's docstring is its condition."""

from statistics import fmean, median

from steadyrt.analysis import run_rules
from steadyrt.records.bench import Bench
from steadyrt.records.finding import Finding
from steadyrt.stats.intervals import SERIAL_LIKELY, SERIAL_SHOWN, serial_score

ODD_RUN_DISTANCE, ODD_RUN_FACTOR = 0.03, 5
CLOCK_BOUND_MS = 0.002
OVERLOAD = 0.95


def ended_early(record: Bench) -> Finding | None:
    """The measurement stopped short of the precision asked for."""
    stop, margin, count = record.stop, record.estimates.margin, len(record.runs)
    if stop.reason not in ("max-time", "query-limit") or stop.precision is None:
        return None
    if record.estimates.untimed_samples:
        return None
    if margin is not None and margin <= stop.precision:
        message = "The measurement ended with too little data to rely on the interval's width."
        return Finding("precision-not-reached", "warning", message, "Raise --max-time.")
    reached = "There is no interval"
    if margin is not None:
        reached = f"The widest interval of a mean is ±{run_rules.roughly(margin)}"
    remedy = "Raise --max-time."
    if stop.reason == "query-limit":
        remedy = "Time a loop of many calls instead of one."
    elif margin is not None and count >= 5:
        needed_s = float(f"{stop.elapsed_s * (margin / stop.precision) ** 2:.1g}")
        remedy = f"At this noise it takes roughly {needed_s:,.0f} s: raise --max-time, stop other "
        remedy += "work on the machine, or ask for less with --precision."
    message = f"{reached}. The measurement ended before it reached ±{stop.precision * 100:g}%."
    return Finding("precision-not-reached", "warning", message, remedy)


def samples_not_timed(record: Bench) -> Finding | None:
    """The time ran out before every sample was timed."""
    return run_rules.samples_not_timed(record.runs, record.build.inputs)


def overloading_ms(record: Bench, least_load: float = 1.0) -> float | None:
    """Return the time to serve one query, if the rate needs this share of all time or more."""
    rate, found = record.build.loop.rate_qps, record.estimates
    if not (rate and found.wait_ms):
        return None
    serving_ms = found.latency_ms.value - found.wait_ms.value
    return serving_ms if rate * serving_ms / 1e3 >= least_load else None


def overloaded(record: Bench) -> Finding | None:
    """Queries arrive about as fast as they can be served, or faster."""
    rate, serving_ms = record.build.loop.rate_qps, overloading_ms(record, OVERLOAD)
    if not (rate and serving_ms):
        return None
    load = rate * serving_ms / 1e3
    return Finding(
        id="overloaded",
        severity="warning",
        message=f"A query takes {serving_ms:.3g} ms, so {rate:g} a second need {load:.0%} of the "
        "time. The queue does not settle, and a longer run gives a higher latency.",
        remedy=f"Keep the rate well under {1e3 / serving_ms:.3g} a second.",
    )


def dimension_filled(record: Bench) -> Finding | None:
    """Nothing gave a size for a dynamic dimension."""
    return run_rules.inputs_filled(record.build.inputs)


def unsteady(record: Bench) -> Finding | None:
    """A third of the runs or more never settled."""
    return run_rules.unsteady(record.runs)


def odd_run(record: Bench) -> Finding | None:
    """One run lies over 3% from the others, and over five times as far as any of them does."""
    if len(record.runs) < 5:
        return None
    typical_ms = median(run.latency_ms.mean for run in record.runs)
    *_, (rest, _), (distance, odd) = sorted(
        ((abs(run.latency_ms.mean / typical_ms - 1), run) for run in record.runs),
        key=lambda pair: pair[0],
    )
    if distance < max(ODD_RUN_DISTANCE, ODD_RUN_FACTOR * rest):
        return None
    way = "slower" if odd.latency_ms.mean > typical_ms else "faster"
    return Finding(
        id="odd-run",
        severity="warning",
        message=f"{odd.source.capitalize()} was {distance:.0%} {way} than the others, which lie "
        f"within {rest:.1%} of {typical_ms:.4g} ms. It is counted, and widens the intervals.",
        remedy="Measure again: if it recurs, your application's processes will differ too.",
    )


def machine_moved(record: Bench) -> Finding | None:
    """Neighbouring runs resemble each other, and their level moved by over 0.5%."""
    means = [run.latency_ms.mean for run in record.runs]
    if (score := serial_score(means)) <= SERIAL_LIKELY:
        return None
    levels = [fmean(means[at : at + 3]) for at in range(len(means) - 2)]
    if (moved := max(levels) / min(levels) - 1) <= run_rules.LEAST_MOVEMENT:
        return None
    is_shown = score > SERIAL_SHOWN
    return Finding(
        id="machine-moved",
        severity="warning" if is_shown else "info",
        message=f"The machine's speed {'moved' if is_shown else 'may have moved'} by about "
        f"{run_rules.roughly(moved)} during the measurement. The intervals are wider for that, but "
        "at another time the result can still lie outside them.",
        remedy="Stop other work on the machine, and check it with steadyrt doctor. To compare two "
        "models, give both to steadyrt compare, which cancels this.",
    )


def slowdown(record: Bench) -> Finding | None:
    """Most runs got slower and stayed so."""
    count = sum(run.steady_state.verdict == "slowdown" for run in record.runs)
    if count <= len(record.runs) / 2:
        return None
    return Finding(
        id="slowdown",
        severity="warning",
        message=f"{count} of {len(record.runs)} runs started faster than they went on. The steady "
        "state is the slower level.",
        remedy="Check for a power or temperature limit, and measure for longer in case it goes on.",
    )


def warmup_too_short(record: Bench) -> Finding | None:
    """A fixed warm-up ended before the real one, by enough to move the mean."""
    found = (
        run_rules.warmup_too_short(run.samples, run.warmup_queries, run.steady_state)
        for run in record.runs
        if run.samples
    )
    return next(filter(None, found), None)


def non_finite_outputs(record: Bench) -> Finding | None:
    """The first query returned NaN or infinity."""
    return run_rules.non_finite_outputs(record.runs)


def near_clock_cost(record: Bench) -> Finding | None:
    """A query is so short that reading the clock is a visible part of it."""
    if record.estimates.latency_ms.value >= CLOCK_BOUND_MS:
        return None
    return Finding(
        id="near-clock-cost",
        severity="warning",
        message="A query takes under 2 µs, and includes about 0.1 µs of reading the clock.",
        remedy="Time a loop of many calls instead of one.",
    )


def clocks_unknown(record: Bench) -> Finding | None:
    """A GPU ran the queries, and there is no reading of it."""
    if record.build.device is None or any(run.gpu for run in record.runs):
        return None
    return Finding(
        id="no-telemetry",
        severity="info",
        message="The GPU's clocks were not read, so throttling cannot be ruled out.",
        remedy="That needs NVML, runs of over 0.1 s and, among several GPUs, cuda-bindings.",
    )


def scope(record: Bench) -> Finding:
    """Always: what the intervals do not cover."""
    unseen = f"{run_rules.can_miss(len(record.runs), 'process')}."
    if record.estimates.covers == "build" and record.build.tunes_at_load:
        return Finding(
            id="process-is-build",
            severity="info",
            message="cuDNN times its kernels again in each process, so every run is a new build, "
            f"and the intervals include the difference between builds. {unseen}",
            remedy="See its variants with steadyrt variance.",
        )
    if record.estimates.covers == "build":
        rebuilds = record.build.tunes_at_build or record.model.kind == "engine"
        return Finding(
            id="one-build",
            severity="info",
            message="The intervals cover this build only, on this machine as it was during the "
            f"measurement: its speed can be different at another time. {unseen}",
            remedy="A builder that times its kernels gives each build its own speed: see by how "
            "much with steadyrt variance."
            if rebuilds
            else "Measure again before you rely on a small difference from another day.",
        )
    return Finding(
        id="one-run",
        severity="info" if record.model.kind == "callable" else "warning",
        message="The intervals cover this run only. Other processes, and other builds, differ by "
        "more than they show.",
        remedy="Run the program several times to see by how much."
        if record.model.kind == "callable"
        else _for_more_runs(record),
    )


def _for_more_runs(record: Bench) -> str:
    if record.stop.reason == "max-time":
        return "Raise --max-time, so that five runs fit."
    if record.stop.reason == "runs":
        return "Leave out --runs, or give 5 or more."
    return "Measure again, and let five runs finish."


RULES = (
    overloaded,
    samples_not_timed,
    ended_early,
    dimension_filled,
    unsteady,
    odd_run,
    machine_moved,
    slowdown,
    warmup_too_short,
    non_finite_outputs,
    near_clock_cost,
    clocks_unknown,
    scope,
)
