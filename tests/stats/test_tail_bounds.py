"""The bounds on p99, and the sweep that decides by them, against planted truths."""

import numpy as np
import pytest
from files import ids
from planted import noise
from simulated import Truth, query_times
from simulated_sweeps import NOISE, Planted, configurations, judge, measured_s, simulate_sweep

from steadyrt.stats.tail_bounds import percentile_bounds, queries_needed

TRUTHS = {
    "heavy tails": NOISE,
    "processes differ": Truth(query_sd=0.01, process_sd=0.05),
    "correlated queries": Truth(query_sd=0.1, correlation=0.9, process_sd=0.01),
    "spikes": Truth(spike_share=0.012),
}


def test_an_upper_bound_takes_299_queries_from_two_runs(rng):
    times = rng.permutation(np.linspace(1, 2, 299))
    times[::100][:3], times[np.argsort(times)[-6:]] = (3, 3.1, 3.2), 1.5
    assert queries_needed(99) == 299
    assert percentile_bounds([times[:150], times[150:]], 99).high >= times.max()
    assert percentile_bounds([times[:150], times[150:-1]], 99).high is None
    assert percentile_bounds([times], 99).high is None


def test_a_burst_of_slow_queries_counts_as_one(rng):
    runs = 1 + rng.random((2, 300))
    assert percentile_bounds(list(runs), 99).high
    runs[0, 100:106] = 5 + rng.random(6)
    assert percentile_bounds(list(runs), 99).high is None


@pytest.mark.parametrize("name", TRUTHS)
def test_each_bound_is_wrong_in_at_most_one_case_of_twenty(rng, name):
    truth, true_ms = TRUTHS[name], Planted(TRUTHS[name], 1).p99_ms
    found = [
        percentile_bounds([query_times(truth, rng, 400) * level for level in levels], 99)
        for levels in (noise(rng, 5, truth.process_sd) for _ in range(400))
    ]
    assert np.mean([one.high is not None for one in found]) > 0.5
    assert np.mean([(one.high or np.inf) < true_ms for one in found]) <= 0.05
    assert np.mean([(one.low or 0) > true_ms for one in found]) <= 0.05


def test_a_sweep_finds_the_best_and_drops_the_clear_cases_early(rng):
    planted = configurations(rng)
    limit_ms = 1.35 * planted[12].p99_ms
    record, pick = simulate_sweep(planted, rng, max_p99=limit_ms)
    assert judge(planted, limit_ms, pick) == (True, False)
    assert [len(one.runs) for one in record.configs[:4]] == [1] * 4
    assert [(one.feasible, len(one.runs)) for one in record.configs[-4:]] == [(False, 1)] * 4
    assert measured_s(record) < 100
    best = record.named(record.best)
    assert best.items_per_s.low < planted[pick].items_per_s < best.items_per_s.high


def test_a_leader_at_the_limit_is_not_recommended_and_is_named(rng):
    planted = [Planted(NOISE._replace(time_ms=ms), batch) for ms, batch in ((5, 4), (9, 16))]
    record, pick = simulate_sweep(planted, rng, max_p99=planted[1].p99_ms)
    assert (pick, record.configs[1].feasible) == (0, None)
    assert "better-undecided" in ids(record)


def test_a_model_that_is_too_slow_for_299_queries_is_undecided(rng):
    record, pick = simulate_sweep([Planted(Truth(time_ms=500), 1)], rng, max_p99=5000)
    assert (pick, record.configs[0].feasible) == (None, None)
    assert "--max-time" in record.findings[0].remedy


@pytest.mark.parametrize(("metric", "expected"), [("throughput", 1), ("latency", 0)])
def test_the_metric_decides(rng, metric, expected):
    planted = [Planted(Truth(time_ms=2), 1), Planted(Truth(time_ms=9), 8)]
    assert simulate_sweep(planted, rng, metric=metric)[1] == expected


@pytest.mark.slow
def test_sweeps_are_near_the_best_and_keep_the_limit(rng):
    def trial(limit_of):
        planted = configurations(rng)
        limit_ms = limit_of([one.p99_ms for one in planted])
        return judge(planted, limit_ms, simulate_sweep(planted, rng, max_p99=limit_ms)[1])

    assert sum(trial(lambda p99: 1.35 * p99[12])[0] for _ in range(20)) >= 19
    assert sum(trial(lambda p99: min(p99[16:]) / 1.01)[1] for _ in range(240)) <= 12
