"""The means of some builds, at the level of their runs or at the top."""

from collections.abc import Sequence
from datetime import datetime
from statistics import fmean

import numpy as np

from steadyrt.records.columns import Column
from steadyrt.records.sampling import RunMean, SampledBuild


def runs_of(builds: Sequence[SampledBuild]) -> list[RunMean]:
    return [run for build in builds for run in build.runs]


def top_means(builds: Sequence[SampledBuild]) -> Column:
    """The means that are independent of each other: of the builds, or of the one build's runs."""
    tops = builds if len(builds) > 1 else builds[0].runs
    return np.array([top.mean_ms for top in tops])


def dates_s(runs: Sequence[RunMean]) -> list[float]:
    """Return the dates of those that have one, in seconds from a fixed day."""
    return [(run.date - datetime(2000, 1, 1)).total_seconds() for run in runs if run.date]


def query_noise(runs: Sequence[RunMean]) -> float:
    """The relative variance that the queries alone give the mean of a run."""
    return fmean(((run.error_ms or 0) / run.mean_ms) ** 2 for run in runs)
