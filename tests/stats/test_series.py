import numpy as np
import pytest
from planted import covers, noise

from steadyrt.stats.series import find_drift, find_modes, find_outliers


@pytest.mark.parametrize("change", [0, 0.03, -0.05])
def test_a_planted_drift_lies_in_its_interval(rng, change):
    ramp = 1 + change * np.linspace(-0.5, 0.5, 3000)
    found = [find_drift(ramp * noise(rng, 3000, 0.02, 0.8)) for _ in range(300)]
    assert np.mean([covers(drift, change) for drift in found]) >= 0.92


@pytest.mark.parametrize(("share", "slow"), [(0.5, 1.1), (0.1, 1.1), (0.85, 3)])
def test_planted_modes_are_found(rng, share, slow):
    modes = find_modes(np.where(rng.random(2000) < share, slow, 1) * noise(rng, 2000))
    assert (modes.fast_ms, modes.slow_ms) == pytest.approx((1, slow), rel=0.01)
    assert modes.slow_share == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize("count", [60, 300, 5000])
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, count: noise(rng, count, 0.3),
        lambda rng, count: rng.uniform(1, 2, count),
        lambda rng, count: 1 + rng.exponential(0.2, count),
        lambda rng, count: np.round(rng.normal(5.5, 0.4, count)),
        lambda rng, count: np.linspace(1, 1.5, count) * noise(rng, count),
    ],
    ids=["skewed", "uniform", "tail", "whole milliseconds", "ramp"],
)
def test_one_mode_is_not_called_two(rng, draw, count):
    assert sum(find_modes(draw(rng, count)) is not None for _ in range(100)) <= 1


def test_the_timers_steps_are_not_modes(rng):
    times = rng.choice([0.009216, 0.01024], 1000)
    assert find_modes(times) is not None
    assert find_modes(times, 0.001024) is None


def test_planted_stalls_are_counted_and_a_wide_spread_has_none(rng):
    times = noise(rng, 1000)
    assert find_outliers(noise(rng, 1000, 0.4), 0) is None
    times[[10, 500]] = 4, 9
    found = find_outliers(times, 100)
    assert (found.count, found.worst_ms, found.worst_query) == (2, 9, 600)
    assert found.time_share == pytest.approx(11 / 1011, rel=0.01)
