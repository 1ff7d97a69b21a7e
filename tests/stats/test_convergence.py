import numpy as np
import pytest

from steadyrt.stats.steady_state import find_plateau, first_steady_run


@pytest.mark.parametrize(
    ("means", "first"),
    [
        ([130, 110, 101, 101.2, 100.9, 101], 2),
        ([120, 100, 100.1], 1),
        ([90, 100.2, 100, 100.1, 99.9], 1),
        ([110, 125, 100, 100.2, 100.1, 99.9], 2),
        ([100, 100.4, 99.8, 100.1], 0),
        ([100, 100, 130, 100, 100, 100], 0),
        ([100.5, 100.4, 100.3, 100.2, 100.1, 100], 0),
        ([125, 120, 115, 110, 105, 100], None),
        ([100, 106, 112, 118], None),
        ([160, 130, 115, 107, 103, 101], None),
        ([120, 100], None),
    ],
)
def test_where_runs_settle(means, first):
    assert first_steady_run(means) == first


@pytest.mark.parametrize("sd", [0.002, 0.01, 0.05])
@pytest.mark.parametrize("count", [4, 6, 12])
def test_runs_that_only_scatter_are_settled_from_the_first(rng, sd, count):
    assert np.mean([first_steady_run(rng.normal(1, sd, count)) == 0 for _ in range(200)]) >= 0.9


def test_a_planted_settling_is_found(rng):
    levels = np.array([1.2, 1.08, 1, 1, 1, 1])
    found = [first_steady_run(levels * rng.normal(1, 0.004, 6)) for _ in range(200)]
    assert found.count(2) >= 180


def test_a_plateau_starts_after_the_wandering_and_bears_a_stray_reading(rng):
    mhz = np.r_[rng.choice([408, 510, 611], 39), 408, np.full(30, 611), 510, np.full(30, 609)]
    start, level = find_plateau(mhz.astype(float))
    assert (start, level) == (40, pytest.approx(610, abs=1))
    assert find_plateau(mhz[:40].astype(float)) is None
