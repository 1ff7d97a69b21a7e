import numpy as np
import pytest
from planted import covers, noise
from scipy import stats

from steadyrt.records.figures import Estimate
from steadyrt.stats.intervals import batch_interval, mean_interval
from steadyrt.stats.percentiles import percentile_interval, summarise


def test_the_upper_bound_is_students():
    values = [1.0, 1.02, 0.99, 1.01, 1.03]
    _, high = stats.t.interval(0.95, 4, np.mean(values), stats.sem(values))
    assert mean_interval(values).high == pytest.approx(high)


def test_one_value_has_no_interval_and_wild_ones_stay_positive():
    assert mean_interval([2.0]) == Estimate(2.0)
    assert mean_interval([1.0, 100.0]).low > 0


@pytest.mark.parametrize(("sequential", "enough"), [(True, True), (False, False)])
def test_stopping_on_the_width_keeps_coverage_only_with_the_widening(rng, sequential, enough):
    hits = 0
    for values in 1 + 0.02 * rng.standard_normal((2500, 80)):
        found = (mean_interval(values[:n], sequential=sequential) for n in range(5, 81))
        hits += covers(next(e for e in found if e.margin <= 0.011), 1)
    assert (hits / 2500 >= 0.94) == enough


@pytest.mark.parametrize("correlation", [0, 0.9, 0.98])
def test_batch_means_cover_a_correlated_series(rng, correlation):
    hits = 0
    for _ in range(400):
        times = noise(rng, 3000, 0.03, correlation)
        hits += covers(batch_interval(times, sequential=False), 1)
    assert hits / 400 >= 0.93


@pytest.mark.parametrize(("runs", "queries"), [(1, 5000), (6, 1000), (25, 120)])
@pytest.mark.parametrize("percent", [50, 99])
def test_percentile_intervals_cover_a_skewed_tail(rng, runs, queries, percent):
    truth = 1 - np.log(1 - percent / 100)
    found = [
        percentile_interval(1 + rng.exponential(1, (runs, queries)), percent) for _ in range(300)
    ]
    assert np.mean([covers(estimate, truth) for estimate in found]) >= 0.92


@pytest.mark.parametrize("runs", [1, 2, 10])
def test_a_percentile_has_no_interval_when_its_tail_is_nearly_empty(rng, runs):
    series = [noise(rng, 1000 // runs) for _ in range(runs)]
    p99 = percentile_interval(series, 99)
    assert (p99.low, (np.concatenate(series) > p99.value).sum()) == (None, 10)
    assert percentile_interval(series, 90).low is not None


def test_the_summary_picks_the_rows_that_trtexec_picks():
    summary = summarise(np.arange(100.0, 0, -1))
    assert (summary.min, summary.median, summary.mean) == (1, 50.5, 50.5)
    assert (summary.p90, summary.p95, summary.p99) == (90, 95, 100)
