"""A part of benchmarks/calibration.py. The bounds on coverage allow for the few trials."""

from itertools import chain

import numpy as np
import pytest
from files import ids, message, words
from planted import covers
from simulated import Truth, simulate_bench, simulate_compare, simulate_variance

TRIALS = 60
CASES = {
    "correlated queries": Truth(correlation=0.98),
    "a wandering machine": Truth(wander_sd=0.03, ramp=0.1),
    "warm-up": Truth(warmup_queries=300),
    "builds": Truth(build_sd=0.003),
}


def keeps_5_percent(raises_false_alarm):
    """Wald's sequential test of a false-alarm rate of 5% against one of 10%.

    A rate of 10% passes for at most 1 seed in 100, and one of 5% fails for at most 1 in 1,000.
    """
    likelihood_ratio = 1.0
    while 0.01 < likelihood_ratio < 1000:
        likelihood_ratio *= 0.10 / 0.05 if raises_false_alarm() else 0.90 / 0.95
    return likelihood_ratio < 1


def claims_a_difference(record):
    return record.verdict in ("faster", "slower")


def test_the_check_tells_10_percent_of_false_alarms_from_5(rng):
    assert sum(keeps_5_percent(lambda: rng.random() < 0.10) for _ in range(500)) <= 10
    assert sum(keeps_5_percent(lambda: rng.random() < 0.05) for _ in range(500)) >= 497


@pytest.mark.slow
@pytest.mark.parametrize("truth", CASES.values(), ids=CASES)
def test_compare_keeps_its_error_rates(rng, truth):
    same = [simulate_compare([truth, truth], rng) for _ in range(TRIALS)]
    slower = [simulate_compare([truth, truth._replace(time_ms=1.02)], rng) for _ in range(TRIALS)]
    hits = [covers(r.ratio, 1) for r in same] + [covers(r.ratio, 1.02) for r in slower]
    assert np.mean(hits) >= 0.9
    more = chain(same, iter(lambda: simulate_compare([truth, truth], rng), None))
    assert keeps_5_percent(lambda: claims_a_difference(next(more)))
    assert np.mean([record.verdict == "slower" for record in slower]) >= 0.9


@pytest.mark.slow
def test_a_lucky_build_is_not_taken_for_a_better_model(rng):
    sides = [Truth(build_sd=0.03)] * 2
    assert keeps_5_percent(lambda: claims_a_difference(simulate_compare(sides, rng)))
    assert simulate_compare(sides, rng).contrasts[0].units == (5, 5)


def test_one_sides_warm_up_is_not_its_speed(rng):
    ratios = [simulate_compare([Truth(), Truth(warmup_queries=300)], rng) for _ in range(20)]
    assert np.mean([record.ratio.value for record in ratios]) == pytest.approx(1, abs=0.002)


def test_more_sides_widen_each_interval(rng):
    record = simulate_compare([Truth(), Truth(), Truth(time_ms=1.5)], rng, runs=6)
    alone = simulate_compare([Truth(), Truth()], rng, runs=6)
    assert (record.confidence, alone.confidence) == pytest.approx((0.975, 0.95))
    assert [contrast.verdict for contrast in record.contrasts][1] == "slower"


def test_a_plain_difference_stops_early_and_a_hopeless_one_at_the_limit(rng):
    noisy = Truth(process_sd=0.03)
    plain = simulate_compare([noisy, noisy._replace(time_ms=2)], rng)
    hopeless = simulate_compare([noisy, noisy], rng, max_time=12)
    assert (plain.stop.reason, plain.contrasts[0].units) == ("decisive", (5, 5))
    assert (hopeless.stop.reason, hopeless.verdict) == ("max-time", "inconclusive")
    assert 9 < hopeless.stop.elapsed_s <= 12.5
    assert "inconclusive" in ids(hopeless)


def test_a_slow_model_gets_five_rounds_unless_the_time_was_given(rng):
    slow = [Truth(time_ms=2000, process_sd=0.03)] * 2
    assert simulate_compare(slow, rng).contrasts[0].units == (5, 5)
    assert "too-few-runs" in ids(simulate_compare(slow, rng, max_time=10))


def test_the_time_between_turns_is_not_counted_against_throughput(rng):
    record = simulate_compare([Truth(), Truth(time_ms=3)], rng, metric="throughput")
    assert [side.time_ms.value for side in record.sides] == pytest.approx([1, 3], rel=0.01)
    run = record.sides[0].builds[0].runs[0].measured
    assert len(run.lead_in.start_ms) == pytest.approx(len(run.samples.start_ms) / 4, rel=0.25)


@pytest.mark.slow
def test_variance_keeps_its_coverage(rng):
    truth = Truth(build_sd=0.015, correlation=0.9)
    results = [simulate_variance(truth, rng, (1, 2, 2, 3, 4, 4)) for _ in range(TRIALS)]
    for level, sd in truth.sd_percent().items():
        assert np.mean([covers(getattr(r.components, level), sd) for r, _ in results]) >= 0.88
    assert np.mean([covers(r.next_build_ms, further) for r, further in results]) >= 0.88


@pytest.mark.slow
def test_a_drifting_machine_is_not_blamed_on_the_builds(rng):
    def blames_the_builds():
        record, _ = simulate_variance(Truth(ramp=0.1), rng, (3,) * 5)
        return record.components.build.low > 0

    assert keeps_5_percent(blames_the_builds)


@pytest.mark.slow
@pytest.mark.parametrize("effect", [{"spell_queries": 300}, {"ramp": 0.03}, {"wander_sd": 0.03}])
def test_a_machine_that_changes_is_not_blamed_on_the_processes(rng, effect):
    truth = Truth(build_sd=0.015, **effect)
    records = [simulate_variance(truth, rng)[0] for _ in range(TRIALS)]
    for level, sd in truth.sd_percent().items():
        assert np.mean([covers(getattr(r.components, level), sd) for r in records]) >= 0.88


def test_variance_names_a_drift_a_slow_change_and_what_it_cannot_see(rng):
    heating, _ = simulate_variance(Truth(heating=0.05), rng)
    assert heating.drift == pytest.approx(0.045, abs=0.01)
    assert "speed drifted by about" in message(heating, "machine-moved")
    assert "24 runs can miss a kind of process that occurs 12% of the time" in words(heating)
    assert "8 builds can miss a kind of build that occurs 31% of the time" in words(heating)
    for build in heating.builds:
        assert [run.round // 8 for run in build.runs] == [0, 1, 2]
    spells, _ = simulate_variance(Truth(spell_queries=300), rng)
    assert {"machine-moved", "slow-changes"} & ids(spells) == {"slow-changes"}


def test_bench_says_when_the_machine_moved(rng):
    moved, still = (simulate_bench(Truth(process_sd=0.001, ramp=r), rng) for r in (0.05, 0))
    assert "speed drifted by about" in message(moved, "machine-moved")
    assert "machine-moved" not in ids(still)
    bound = "10 runs can miss a kind of process that occurs 26% of the time"
    assert bound in message(still, "one-build")


def test_an_unsteady_run_says_how_far_it_moved(rng):
    record = simulate_bench(Truth(ramp=3), rng, runs=1, run_time=1)
    assert record.runs[0].movement == pytest.approx(0.075, abs=0.005)
    assert "of the run, by 7" in message(record, "unsteady")


@pytest.mark.slow
def test_bench_mostly_covers_a_wandering_machine(rng):
    truth = Truth(process_sd=0.02, process_correlation=0.7)
    records = [simulate_bench(truth, rng) for _ in range(150)]
    assert np.mean([covers(record.estimates.latency_ms, 1) for record in records]) >= 0.8
