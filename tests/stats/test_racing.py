import numpy as np
import pytest
from races import simulate

from steadyrt.stats.racing import standings


def test_the_race_finds_the_best_of_16_with_half_the_runs_and_an_unbiased_gain(rng):
    found = [simulate(rng, build_sd=0.015, run_sd=0.01) for _ in range(300)]
    equal = [simulate(rng, build_sd=0.015, run_sd=0.01, equal_shares=True) for _ in range(40)]
    assert np.mean([one.is_near_best for one in found]) >= 0.94
    assert np.mean([one.runs for one in found]) <= np.mean([one.runs for one in equal]) / 2
    assert np.mean([one.gain_error for one in found]) == pytest.approx(0, abs=0.12)
    assert np.mean([one.covered for one in found]) >= 0.93


def test_equal_builds_are_not_sold_as_a_gain(rng):
    found = [simulate(rng, build_sd=0, run_sd=0.005) for _ in range(100)]
    assert np.mean([one.gain_error for one in found]) == pytest.approx(0, abs=0.1)
    assert np.mean([one.race_gain_error for one in found]) > 0.3


def test_a_round_that_is_slow_for_all_favours_nobody():
    rounds = [{1: 1.0, 2: 1.1, 3: 1.2}, {1: 2.0, 2: 2.2}]
    now = standings(rounds, [1, 2, 3], 0.005)
    assert now.times == pytest.approx({1: 1.0, 2: 1.1, 3: 1.2})
    assert (now.leader, now.next_round) == (1, [])


def test_one_that_sat_out_comes_back_when_the_noise_shows():
    first = dict(enumerate(np.linspace(1, 1.05, 9)))
    assert 5 not in standings([first], list(first), 0.005).next_round
    noisy = dict(zip(range(5), (1.1, 1.0, 1.08, 0.97, 1.03), strict=True))
    assert 5 in standings([first, noisy], list(first), 0.005).next_round


def test_the_race_goes_on_without_one_that_has_left():
    rounds = [{1: 1.0, 2: 1.1, 3: 1.2}, {1: 1.0}, {1: 1.0, 3: 1.2}]
    assert standings(rounds, [2, 3], 0.005).leader == 2
    assert standings([], [4], 0.005).next_round == []
