"""What the machine adds to the builds of one device: spells within runs, and drift across them."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from steadyrt.analysis.sampling.levels import dates_s, query_noise, runs_of
from steadyrt.analysis.sampling.run_means import all_times, measured_again, timed_times
from steadyrt.records.options import Metric
from steadyrt.records.sampling import SampledBuild
from steadyrt.stats.components import Noise
from steadyrt.stats.spells import slow_variance, starts_without_spells
from steadyrt.stats.trend import Detrended, remove_trend


def keep_spells(builds: Sequence[SampledBuild], metric: Metric) -> None:
    """Count again the queries that a run lost because it began in a slow or fast spell."""
    series = [(run, times) for run in runs_of(builds) if (times := all_times(run)) is not None]
    starts = starts_without_spells(
        [times for _, times in series], [run.start_query or 0 for run, _ in series]
    )
    changed = {
        id(run): measured_again(run, metric, start)
        for (run, _), start in zip(series, starts, strict=True)
        if start < (run.start_query or 0)
    }
    for build in builds:
        build.runs = [changed.get(id(run), run) for run in build.runs]
        build.mean_ms = fmean(run.mean_ms for run in build.runs)


def noise_of(builds: Sequence[SampledBuild]) -> Noise:
    runs = runs_of(builds)
    timed = [times for run in runs if (times := timed_times(run)) is not None]
    return Noise(query_noise(runs), slow_variance(timed))


def without_drift(builds: Sequence[SampledBuild]) -> Detrended:
    means = [np.array([run.mean_ms for run in build.runs]) for build in builds]
    order = run_order(builds)
    return remove_trend(means, order) if order else Detrended(means)


def are_runs_mixed(builds: Sequence[SampledBuild]) -> bool:
    """Whether steadyrt ordered the runs, or their dates let a drift be told from the builds."""
    is_ours = all(run.round is not None for run in runs_of(builds))
    return is_ours or bool(without_drift(builds).cost.freedom)


def run_order(builds: Sequence[SampledBuild]) -> list[float] | None:
    """Return a number for each run that grows with time, if the order of all runs is known."""
    runs = runs_of(builds)
    rounds = [float(run.round) for run in runs if run.round is not None]
    # Each of several records counts its own runs from 0.
    if len(set(rounds)) == len(runs):
        return rounds
    dates = dates_s(runs)
    return dates if len(dates) == len(runs) else None
