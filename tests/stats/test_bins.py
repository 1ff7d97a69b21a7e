import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steadyrt.stats.bins import bin_edges, sliced

numbers = st.floats(-1e9, 1e9)


@given(st.lists(st.tuples(numbers, numbers), min_size=1), st.integers(1, 20))
def test_slices_keep_both_extremes(points, count):
    at, values = np.array(points).T
    slices = sliced(np.r_[at, 0], np.r_[values, np.nan], count)
    assert len(slices.at) <= count
    assert (slices.low.min(), slices.high.max()) == (values.min(), values.max())
    assert ((slices.low <= slices.median) & (slices.median <= slices.high)).all()


@pytest.mark.parametrize("sd_steps", [1.5, 4, 15, 30])
def test_a_coarse_clock_leaves_no_comb_in_the_bins(rng, sd_steps):
    step = 0.001024
    times = np.round(rng.normal(800, sd_steps, 200_000)) * step
    times += rng.integers(-1, 2, len(times)) * 1.2e-4  # As from float32 timestamps.
    counts = np.histogram(times, bin_edges(times, *np.percentile(times, [0.5, 99.5]), 60))[0]
    peak, noise = counts.argmax(), 4 * np.sqrt(counts.max())
    assert np.diff(counts[: peak + 1]).min() > -noise
    assert np.diff(counts[peak:]).max() < noise


@pytest.mark.parametrize("modes", [[1], [1, 2], [1, 2, 3]])
def test_real_modes_keep_their_fine_bins(rng, modes):
    times = rng.choice(modes, 5000) + rng.normal(0, 0.01, 5000)
    assert len(bin_edges(times, times.min(), times.max(), 60)) == pytest.approx(61, abs=1)
