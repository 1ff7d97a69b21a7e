import numpy as np
import pytest

from steadyrt.stats.ratios import pair_by_time


def times_of(order):
    return [[at for at, letter in enumerate(order) if letter == side] for side in "AB"]


@pytest.mark.parametrize(
    ("order", "pairs"),
    [
        ("ABABABAB", 4),
        ("BABABA", 3),
        ("ABBAABBAAB", 5),
        ("ABABBABAB", 4),
        ("ACBBCAACB", 3),
        ("AAAAABBBBB", None),
        ("AAAAABBBBBA", None),
        ("AAABBBAAABBB", None),
        ("AB", None),
    ],
)
def test_only_sides_that_alternate_are_paired(order, pairs):
    found = pair_by_time(*times_of(order))
    assert (found and found.size) == pairs


def test_runs_that_share_a_date_count_as_one():
    pairs = pair_by_time([0] * 10 + [2] * 10, [1] * 10 + [3] * 10)
    a, b = pairs.values(np.repeat([1.0, 2.0], 10), np.repeat([3.0, 4.0], 10))
    assert (a.tolist(), b.tolist()) == ([1, 2], [3, 4])


def test_a_steady_drift_does_not_count_against_the_side_that_always_runs_second():
    a_s, b_s = times_of("AB" * 5)
    a, b = pair_by_time(a_s, b_s).values(1.01 ** np.array(a_s), 1.02 * 1.01 ** np.array(b_s))
    assert b / a == pytest.approx(1.02)
