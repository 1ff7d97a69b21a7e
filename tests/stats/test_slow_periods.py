import numpy as np
import pytest
from planted import noise
from simulated import Truth, query_times

from steadyrt.stats.slow_periods import slow_variance, starts_without_slow_periods
from steadyrt.stats.steady_state import find_steady_state


def cuts(series):
    own = [find_steady_state(times).start_query for times in series]
    return np.array(own), np.array(starts_without_slow_periods(series, own))


def test_a_spell_at_the_start_is_not_a_warm_up(rng):
    own, kept = cuts([query_times(Truth(spell_queries=300), rng, 1000) for _ in range(48)])
    assert np.count_nonzero(own) > 10
    assert not kept.any()


def test_a_warm_up_that_all_runs_share_stays_cut(rng):
    ends = rng.integers(100, 400, 24)
    _, kept = cuts([noise(rng, 1000) * np.where(np.arange(1000) < end, 1.1, 1) for end in ends])
    assert kept == pytest.approx(ends, abs=10)


@pytest.mark.parametrize("spell_queries", [0, 300])
def test_one_cold_run_stays_cut(rng, spell_queries):
    series = [query_times(Truth(spell_queries=spell_queries), rng, 1000) for _ in range(24)]
    series[0] = noise(rng, 1000) * np.where(np.arange(1000) < 200, 1.4, 1)
    assert cuts(series)[1][0] == pytest.approx(200, abs=10)


def test_only_changes_that_differ_between_runs_are_slow_changes(rng):
    shared = np.linspace(1, 1.05, 1000)
    assert slow_variance([noise(rng, 1000) * shared for _ in range(24)]) == 0
    spells = [query_times(Truth(spell_queries=300), rng, 1000) for _ in range(24)]
    assert 0.03**2 < slow_variance(spells) < 0.055**2
