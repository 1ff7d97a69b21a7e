import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import SHAPES, noise, planted_series

from steadyrt.stats.steady_state import find_steady_state

POSITION = np.arange(3000) / 3000


@pytest.mark.parametrize("length", [1, 5, 300, 1800])
def test_finds_the_end_of_a_slow_start(rng, length):
    times = noise(rng, 3000)
    times[:length] *= 1.4
    verdict, start = find_steady_state(times)
    assert verdict == "warmup"
    assert length <= start <= length + 10


@pytest.mark.parametrize("correlation", [0.8, 0.95])
def test_correlated_noise_does_not_move_the_end_of_a_slow_start(rng, correlation):
    level = np.where(np.arange(4000) < 1300, 1.3, 1)
    series = (level * noise(rng, 4000, 0.02, correlation) for _ in range(300))
    assert np.mean([abs(find_steady_state(t).start_query - 1300) <= 130 for t in series]) >= 0.95


def test_a_slow_decay_leaves_the_mean_within_half_a_percent(rng):
    times = noise(rng, 3000, correlation=0.5) * (1 + 0.3 * np.exp(-POSITION / 0.08))
    verdict, start = find_steady_state(times)
    assert verdict == "warmup"
    assert times[start:].mean() == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_steady_mean_of_planted_series(rng, shape):
    right = 0
    for times, truth in (planted_series(shape, rng) for _ in range(200)):
        verdict, start = find_steady_state(times)
        mean = None if verdict == "unsteady" else times[start:].mean()
        right += mean == (truth and pytest.approx(truth, rel=0.005))
    assert right >= 190


def test_a_slowdown_is_timed_at_its_slower_level(rng):
    verdict, start = find_steady_state(noise(rng, 3000) * np.where(POSITION < 0.3, 0.9, 1))
    assert verdict == "slowdown"
    assert start == pytest.approx(900, abs=10)


@pytest.mark.parametrize(
    "level",
    [
        1 + 0.1 * POSITION,
        1.1 - 0.1 * POSITION,
        1 + 0.05 * np.sin(12 * POSITION),
        1 + (POSITION < 0.9),
    ],
    ids=["rising", "falling", "waves", "late step"],
)
def test_a_series_that_keeps_moving_is_unsteady(rng, level):
    assert find_steady_state(noise(rng, 3000) * level).verdict == "unsteady"


@pytest.mark.parametrize(("sd", "correlation"), [(0.01, 0), (0.1, 0), (0.02, 0.9), (0.02, 0.98)])
def test_flat_series_are_called_flat(rng, sd, correlation):
    verdicts = [find_steady_state(noise(rng, 3000, sd, correlation)).verdict for _ in range(200)]
    assert verdicts.count("flat") >= 190


def test_spikes_are_not_cut_away(rng):
    times = noise(rng, 3000)
    times[20:1000:50] *= 10
    assert find_steady_state(times) == ("flat", 0)


def test_a_few_queries_get_no_verdict_but_lose_a_plain_slow_start():
    assert find_steady_state(np.array([9.0, 1.0, 1.1, 1.0])) == (None, 1)
    assert find_steady_state(np.array([1.2, 1.0, 1.1, 1.0])) == (None, 0)


@given(st.lists(st.floats(0, 1e6), min_size=1, max_size=200))
def test_a_quarter_of_any_series_is_kept(times):
    assert 0 <= find_steady_state(np.array(times)).start_query <= 0.75 * len(times)


@given(st.integers(0, 1000), st.sampled_from([2.0**-10, 2.0**10]))
def test_the_unit_of_time_does_not_matter(seed, scale):
    times = noise(np.random.default_rng(seed), 500) * np.where(np.arange(500) < seed % 300, 1.2, 1)
    assert find_steady_state(times * scale) == find_steady_state(times)


def test_finds_the_step_in_a_published_trace(public_data):
    rows = json.loads(
        gzip.decompress((public_data / "series/trtexec/mobilenet.qat.timing.json.gz").read_bytes())
    )
    times = np.array([row["computeMs"] for row in rows])
    verdict, start = find_steady_state(times)
    assert verdict == "warmup"
    assert times[: start // 2].mean() > 0.45
    assert times[start:].mean() == pytest.approx(0.352, abs=0.002)
