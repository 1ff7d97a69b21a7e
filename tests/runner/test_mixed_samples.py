"""Every sample of a folder counts equally. Planted times run through the real loop and analysis."""

from collections import Counter
from functools import partial
from types import SimpleNamespace

import models
import numpy as np
import pytest
from msgspec import structs

import steadyrt
from steadyrt.analysis.bench.estimates import estimate
from steadyrt.analysis.files.file_run import from_measured
from steadyrt.analysis.run import analyse_run
from steadyrt.backends.host_loop import time_calls
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.commands.warmup.analysis import analyse_runs
from steadyrt.records.file_run import Setup
from steadyrt.runner.rounds import TURN, Turns, analyse_round
from steadyrt.runner.sample_order import Cursor, SampleOrder

CPU = {"backend": "onnxruntime", "threads": 1}
SORTED = [3] * 300 + [60] * 100
RARE = [1] * 99 + [200]
ALL_DIFFERENT = list(range(1, 121))


class Model:
    """A sample of length n takes n ms, times `slowness` of the query's number in its process."""

    def __init__(self, clock, rng, lengths, slowness=lambda _: 1, same_shape=False):
        self._clock, self._rng, self._lengths, self._slowness = clock, rng, lengths, slowness
        self._mix = SampleOrder([{"x": np.empty(1 if same_shape else n)} for n in lengths])
        self._cursor, self._made = Cursor(len(lengths), 1), 0

    def _query(self, sample):
        noise = self._rng.lognormal(0, 0.005)
        self._clock.now += self._lengths[sample] * self._slowness(self._made) * noise / 1e3
        self._made += 1

    def _measure(self, pace):
        calls = [partial(self._query, sample) for sample in self._mix.order]
        queries = time_calls(calls, pace, is_compute=True).queries
        self._cursor.advance(pace.cycle, queries)
        return self._mix.labelled(queries, pace.cycle)

    def run(self):
        self._made = 0
        run = analyse_run("run", self._measure(self._cursor.for_run(LoopConfig(1, 3, 9999), False)))
        return structs.replace(run, input_samples=len(self._lengths))

    def turns(self):
        return Turns("run", [self._measure(self._cursor.for_turn(TURN)[0]) for _ in range(4)])


@pytest.fixture
def model(monkeypatch, rng):
    clock = SimpleNamespace(now=0.0)
    for module in ("loop_config", "host_loop"):
        monkeypatch.setattr(f"steadyrt.backends.{module}.perf_counter", lambda: clock.now)
    return partial(Model, clock, rng)


def timed_samples(run):
    return run.samples.sample[run.warmup_queries :].tolist()


@pytest.mark.parametrize("same_shape", [False, True])
@pytest.mark.parametrize("lengths", [SORTED, RARE, ALL_DIFFERENT, [2, 30]])
def test_the_mean_is_that_of_all_samples_and_the_mix_is_no_drift(model, lengths, same_shape):
    mixed = model(lengths, same_shape=same_shape)
    runs = [mixed.run() for _ in range(8)]
    found = estimate(runs, sequential=False)
    assert found.untimed_samples == 0
    assert found.latency_ms.value == pytest.approx(np.mean(lengths), rel=0.02)
    assert found.throughput_qps.value == pytest.approx(1e3 / np.mean(lengths), rel=0.02)
    assert sum(run.steady_state.verdict == "flat" for run in runs) >= 7


def test_a_warm_up_is_found_under_the_mix_and_whole_passes_follow_it(model):
    run = model([1] * 7 + [12] * 3, lambda number: 1.3 if number < 23 else 1).run()
    assert (run.steady_state.verdict, run.warmup_queries) == ("warmup", 23)
    assert len(set(Counter(timed_samples(run)).values())) == 1
    assert run.latency_ms.mean == pytest.approx(4.3, rel=0.002)


def test_a_mix_of_shapes_is_no_second_mode_and_no_stall(model):
    mixed = model([1] * 12 + [9] * 7 + [90])
    runs = [from_measured("run", mixed.run(), Setup()) for _ in range(4)]
    assert not any(run.modes for run in runs)
    assert not analyse_runs("model", runs, []).changes


def test_no_precision_is_claimed_before_every_sample_is_timed(model):
    even = model([20] * 1000)
    found = estimate([even.run() for _ in range(5)], sequential=True)
    assert found.untimed_samples > 500
    assert found.margin is None


@pytest.mark.parametrize("lengths", [SORTED, RARE, [2, 2, 30]])
def test_the_sides_of_a_comparison_time_every_sample_equally(model, lengths):
    sides = model(lengths), model(lengths, lambda _: 1.3)
    rounds = [analyse_round([side.turns() for side in sides]) for _ in range(5)]
    for a, b in rounds:
        assert b.latency_ms.mean / a.latency_ms.mean == pytest.approx(1.3, rel=0.01)
    means = [a.latency_ms.mean for a, _ in rounds]
    assert np.mean(means) == pytest.approx(np.mean(lengths), rel=0.04)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    for number, rows in enumerate([9, 9, 1, 1, 1]):
        np.save(tmp_path / "in" / f"{number}.npy", np.ones((rows, 4), np.float32))
    return tmp_path / "in"


def test_bench_gives_the_latency_of_each_shape(tmp_path, folder):
    record = steadyrt.bench(models.dense(tmp_path), inputs=folder, runs=2, run_time=0.02, **CPU)
    small, large = record.by_shape
    assert (small.shapes, small.samples, large.shapes) == ({"x": [1, 4]}, 3, {"x": [9, 4]})
    assert 2 * small.queries == 3 * large.queries
    rows = record.runs[0].samples
    assert np.array_equal(rows.shape == 1, rows.sample < 2)
    assert f"9x4 2 {large.queries:,}" in " ".join(steadyrt.to_text(record).split())


def test_compare_times_whole_passes(tmp_path, folder):
    path = models.dense(tmp_path)
    record = steadyrt.compare(path, path, inputs=folder, runs=1, run_time=0.05, **CPU)
    for side in record.sides:
        counts = Counter(timed_samples(side.builds[0].runs[0].measured))
        assert (len(counts), len(set(counts.values()))) == (5, 1)
