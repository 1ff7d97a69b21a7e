import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import covers

from steadyrt.stats.components import Noise, machine_variance, split_by_device, split_variance
from steadyrt.stats.rebuilds import (
    cheapest_design,
    find_outlier_builds,
    rate_interval,
    units_needed,
)
from steadyrt.stats.trend import Detrended


def split_of(builds, noise=0.0):
    return split_variance(Detrended(builds), Noise(noise))


def nested(rng, build_sd, process_sd, runs):
    return [rng.normal(rng.normal(1, build_sd), process_sd, count) for count in runs]


@pytest.mark.parametrize("runs", [[3] * 8, [2, 2], [1, 1, 2, 9, 1, 4]], ids=str)
@pytest.mark.parametrize("build_sd", [0, 0.003, 0.02])
def test_intervals_hold_the_planted_variances(rng, build_sd, runs):
    splits = [split_of(nested(rng, build_sd, 0.005, runs)) for _ in range(400)]
    assert np.mean([covers(split.build, build_sd**2) for split in splits]) >= 0.93
    assert np.mean([covers(split.process, 0.005**2) for split in splits]) >= 0.93


@pytest.mark.parametrize("sizes", [[2], [6], [3, 2, 1]], ids=str)
@pytest.mark.parametrize("machine_sd", [0, 0.005, 0.05])
def test_intervals_hold_the_planted_machines_and_builds(rng, machine_sd, sizes):
    """`sizes` are of the kinds of device. Each kind is twice as slow as the last."""

    def device(level):
        return [runs * level for runs in nested(rng, 0.01, 0.005, [2] * 4)]

    machines, builds = [], []
    for _ in range(300):
        levels = [2**kind * rng.normal(1, machine_sd, size) for kind, size in enumerate(sizes)]
        kinds = [list(map(device, kind)) for kind in levels]
        machines.append(covers(machine_variance(kinds), machine_sd**2))
        split = split_by_device([Detrended(own) for kind in kinds for own in kind], Noise())
        builds.append(covers(split.build, 0.01**2))
    assert min(np.mean(machines), np.mean(builds)) >= 0.92


def test_a_large_unbalanced_design_gives_the_planted_values_back(rng):
    split = split_of(nested(rng, 0.01, 0.02, [1, 2, 7] * 700), noise=0.01**2)
    assert split.build.value == pytest.approx(0.01**2, rel=0.2)
    assert split.process.value == pytest.approx(0.02**2 - 0.01**2, rel=0.1)
    assert split.overall.value == pytest.approx(0.01**2 + 0.02**2, rel=0.1)


def test_one_run_a_build_does_not_claim_that_builds_differ(rng):
    split = split_of(nested(rng, 0, 0.02, [1] * 20))
    assert split.process is None
    assert split.build.low == 0
    assert covers(split.overall.estimate(), 0.02**2)


@given(st.lists(st.lists(st.floats(0.01, 100), min_size=1, max_size=4), min_size=1, max_size=6))
def test_any_design_gives_ordered_bounds_in_any_unit(times):
    split, scaled = (split_of([np.array(t) * unit for t in times]) for unit in (1, 1024))
    for estimate in filter(None, (split.build, split.process)):
        assert 0 <= estimate.low <= estimate.value <= estimate.high < np.inf
    assert scaled == split


@pytest.mark.parametrize(
    ("means", "odd"),
    [
        ([5, 5.1, 12, 5.05, 4.95], {2}),
        ([5, 5.1, 12, 5.05, 4.95, 9, 5], {2, 5}),
        ([2, 5, 5.1, 5, 12, 5.05], {0, 4}),
        ([5, 5, 5, 5.4], set()),
        ([4, 5, 6, 7, 8.5], set()),
        ([5, 5, 5, 10, 10, 10], set()),
        ([5, 5, 10], set()),
    ],
)
def test_odd_builds_are_few_and_far(means, odd):
    assert find_outlier_builds(means) == odd


def test_rates_match_the_published_binomial_bounds():
    rate = rate_interval(1, 10)
    assert (rate.low, rate.high) == pytest.approx((0.0025, 0.445), abs=1e-4)
    assert rate_interval(0, 100).high == pytest.approx(0.03, abs=0.001)


def test_a_plan_reaches_its_precision_and_follows_the_costs(rng):
    cheap, dear = (cheapest_design(0.01**2, 0.02**2, 0.01, cost, 1) for cost in (0.1, 600))
    assert cheap[0] > dear[0]
    assert cheap[1] < dear[1]
    for builds, runs in (cheap, dear):
        means = [np.mean(nested(rng, 0.01, 0.02, [runs] * builds)) for _ in range(300)]
        assert 0.005 < np.quantile(np.abs(np.array(means) - 1), 0.95) <= 0.011
    assert units_needed(1, 1e-9) is None
