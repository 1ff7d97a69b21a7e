import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import covers

from steadyrt.records.figures import Estimate
from steadyrt.stats.ratios import judge, paired_ratio, unpaired_ratio


def test_pairing_cancels_what_a_pair_shares(rng):
    machine = rng.normal(1, 0.1, 10)
    a, b = machine * rng.normal(1, 0.002, 10), machine * rng.normal(1.02, 0.002, 10)
    assert judge(paired_ratio(a, b, 0.95, sequential=False), 0.01) == "slower"
    assert judge(unpaired_ratio(a, b, 0.95), 0.01) == "inconclusive"


@pytest.mark.parametrize(("few", "many"), [(2, 2), (2, 20), (5, 5)])
def test_a_small_noisy_side_does_not_spoil_the_coverage(rng, few, many):
    sides = ((rng.normal(1, 0.03, few), rng.normal(1.1, 0.003, many)) for _ in range(500))
    assert np.mean([covers(unpaired_ratio(a, b, 0.95), 1.1) for a, b in sides]) >= 0.93


def test_runs_that_agree_by_luck_are_not_believed():
    a, b = np.array([1, 1.00001]), np.array([1.02, 1.02001])
    assert judge(unpaired_ratio(a, b, 0.95, noise=(0.01, 0.01)), 0.01) == "inconclusive"


@given(st.lists(st.tuples(st.floats(0.5, 2), st.floats(0.5, 2)), min_size=2, max_size=9))
def test_swapping_the_sides_inverts_the_interval(pairs):
    a, b = np.array(pairs).T
    for ratio in (unpaired_ratio, lambda *given: paired_ratio(*given, sequential=True)):
        assert ratio(a, b, 0.95).low == pytest.approx(1 / ratio(b, a, 0.95).high)


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.995, 1.009, "equivalent"),
        (1.002, 1.008, "equivalent"),
        (1.002, 1.011, "slower"),
        (0.9, 0.999, "faster"),
        (0.999, 1.011, "inconclusive"),
        (None, None, "inconclusive"),
    ],
)
def test_verdicts(low, high, verdict):
    assert judge(Estimate(1, low, high), 0.01) == verdict


@pytest.mark.parametrize("counts", [(2, 2), (2, 3), (3, 3), (3, 10), (4, 6), (5, 5)], ids=str)
@pytest.mark.parametrize("factor", [1, 3, 10])
def test_unpaired_sides_keep_5_percent_for_any_two_spreads(rng, counts, factor):
    def covers_1():
        a, b = rng.normal(1, 0.002 * factor, counts[0]), rng.normal(1, 0.002, counts[1])
        return covers(unpaired_ratio(a, b, 0.95), 1)

    assert np.mean([covers_1() for _ in range(1000)]) >= 0.93


def test_three_runs_a_side_find_a_difference_of_five_sd(rng):
    sides = ((rng.normal(1, 0.01, 3), rng.normal(1.05, 0.01, 3)) for _ in range(500))
    assert np.mean([unpaired_ratio(a, b, 0.95).low > 1 for a, b in sides]) >= 0.93
