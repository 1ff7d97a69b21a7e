"""The loop against a stand-in driver in virtual time: copies take 0.3 and 0.1 ms."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from command import STANDINS

from steadyrt.analysis.run import analyse_run
from steadyrt.backends.cuda import driver
from steadyrt.backends.cuda.buffer import Buffer
from steadyrt.backends.cuda.graph_profile import added_times
from steadyrt.backends.cuda.graphs import capture, capture_graph
from steadyrt.backends.cuda.lane import Lane
from steadyrt.backends.cuda.loop import time_lanes
from steadyrt.backends.loop_config import LoopConfig, SampleCycle
from steadyrt.records.build import Loop


class VirtualClock:
    now = 0.0

    def perf_counter(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def cuda(monkeypatch):
    clock = VirtualClock()
    standin = SimpleNamespace(**runpy.run_path(str(STANDINS / "gpu/cuda/bindings/driver.py")))
    standin.work.__globals__["clock"] = standin.clock = clock
    monkeypatch.setattr(driver, "api", lambda: standin)
    for module in ("cuda.lane", "cuda.loop", "cuda.graph_profile", "loop_config"):
        monkeypatch.setattr(f"steadyrt.backends.{module}.perf_counter", clock.perf_counter)
    monkeypatch.setattr("steadyrt.backends.loop_config.sleep", clock.sleep)
    return standin


class Kernels:
    """Sample n computes for (n + 1) times `compute_ms`, once the host has spent `enqueue_ms`."""

    def __init__(self, cuda, compute_ms=1.0, enqueue_ms=0.0, samples=1):
        self._cuda, self._compute_ms, self._enqueue_ms = cuda, compute_ms, enqueue_ms
        self.inputs = self.outputs = [[Buffer(4)] for _ in range(samples)]
        self._sample = 0

    def select(self, sample):
        self._sample = sample

    def enqueue(self, stream):
        self._cuda.clock.sleep(self._enqueue_ms / 1e3)
        self._cuda.work(stream, self._compute_ms * (self._sample + 1))

    def capture(self, stream):
        return capture_graph(self.enqueue, stream)


def timed(cuda, loop, count=200, **kernels):
    lanes = [Lane(Kernels(cuda, **kernels), loop) for _ in range(loop.streams)]
    if loop.cuda_graph:
        for lane in lanes:
            lane.capture()
    return time_lanes(lanes, loop, LoopConfig(0, count, count)).queries


@pytest.mark.parametrize("regime", ["one-at-a-time", "pipelined"])
@pytest.mark.parametrize("streams", [1, 2])
def test_a_loop_starts_at_its_first_sample_and_ends_on_a_whole_pass(cuda, regime, streams):
    loop = Loop(regime, streams, transfers=True)
    lanes = [Lane(Kernels(cuda, samples=5), loop) for _ in range(streams)]
    queries = time_lanes(
        lanes, loop, LoopConfig(0, 7, 99, cycle=SampleCycle(5, 3, 0, 1, 1, 1))
    ).queries
    assert sorted(queries.sample) == sorted(list(range(3, 13)) * streams)
    assert queries.compute_ms == pytest.approx(queries.sample % 5 + 1)


def medians(queries):
    run = analyse_run("test", queries)
    names = ("h2d_ms", "compute_ms", "d2h_ms", "latency_ms", "end_to_end_ms", "round_trip_ms")
    return [getattr(run, name).median for name in names], run.throughput_qps


def test_one_at_a_time_nothing_overlaps(cuda):
    times, throughput = medians(timed(cuda, Loop(transfers=True)))
    assert times == pytest.approx([0.3, 1, 0.1, 1.4, 1.4, 1.4])
    assert throughput == pytest.approx(1000 / 1.4)


def test_pipelined_copies_hide_behind_compute_and_end_to_end_doubles(cuda):
    times, throughput = medians(timed(cuda, Loop("pipelined", transfers=True)))
    assert times == pytest.approx([0.3, 1, 0.1, 1.4, 2, 2])
    assert throughput == pytest.approx(1000, rel=0.005)


def test_without_transfers_copies_are_unknown_not_zero(cuda):
    queries = timed(cuda, Loop("pipelined", transfers=False))
    assert queries.h2d_ms is queries.d2h_ms is None
    assert queries.latency_ms == pytest.approx(1)


@pytest.mark.parametrize(("graph", "enqueue_ms"), [(False, 2), (True, 0)])
def test_a_slow_host_shows_in_compute_time_until_a_graph_removes_it(cuda, graph, enqueue_ms):
    queries = timed(cuda, Loop(cuda_graph=graph), enqueue_ms=2)
    assert queries.enqueue_ms == pytest.approx(enqueue_ms)
    assert queries.compute_ms == pytest.approx(1 + enqueue_ms)


@pytest.mark.parametrize("regime", ["one-at-a-time", "pipelined"])
@pytest.mark.parametrize("graph", [False, True])
@pytest.mark.parametrize("count", [1, 2, 3, 11])
def test_every_query_is_read_once_and_samples_take_turns(cuda, regime, graph, count):
    queries = timed(cuda, Loop(regime, cuda_graph=graph), count, samples=3)
    assert queries.compute_ms == pytest.approx(np.arange(count) % 3 + 1)
    assert queries.start_ms[1:] == pytest.approx(queries.end_ms[:-1])


def test_streams_add_their_queries_in_order_of_start(cuda):
    queries = timed(cuda, Loop("pipelined", streams=3))
    assert len(queries.start_ms) == 600
    assert (np.diff(queries.start_ms) >= 0).all()
    assert analyse_run("test", queries).throughput_qps == pytest.approx(3000)


def test_starts_keep_their_resolution_far_from_the_origin(cuda):
    queries = timed(cuda, Loop(), 5000, compute_ms=123.4567)
    assert np.diff(queries.start_ms) == pytest.approx(123.4567, abs=1e-4)


def test_nothing_is_created_for_a_query(cuda):
    timed(cuda, Loop(transfers=True), 5)
    for_five = len(cuda.created)
    timed(cuda, Loop(transfers=True), 500)
    assert len(cuda.created) - for_five == for_five


def at_rate(cuda, rate_qps, count=200, seed=None):
    loop = Loop(transfers=False)
    pace = LoopConfig(0, count, count, rate_qps=rate_qps, poisson_seed=seed)
    return time_lanes([Lane(Kernels(cuda), loop)], loop, pace).queries


def test_at_an_easy_rate_no_query_waits(cuda):
    queries = at_rate(cuda, 100)
    np.testing.assert_allclose(np.diff(queries.start_ms), 10, atol=1e-3)
    np.testing.assert_allclose(queries.latency_ms, 1, atol=1e-3)
    assert analyse_run("test", queries).throughput_qps == pytest.approx(100, rel=0.001)


def test_beyond_its_capacity_a_query_counts_its_time_in_the_queue(cuda):
    queries = at_rate(cuda, 2000)
    np.testing.assert_allclose(queries.latency_ms, 1 + 0.5 * np.arange(200), atol=1e-3)
    np.testing.assert_allclose(queries.compute_ms, 1, atol=1e-3)


def test_random_arrivals_wait_as_queueing_theory_says(cuda):
    """At half load, Pollaczek and Khinchine give half a service time."""
    assert at_rate(cuda, 500, 20_000, seed=1).wait_ms.mean() == pytest.approx(0.5, rel=0.08)


def test_a_query_that_is_over_already_is_not_waited_for(cuda):
    waits, synchronize = [], cuda.cuEventSynchronize
    cuda.cuEventSynchronize = lambda event: waits.append(event) or synchronize(event)
    queries = timed(cuda, Loop("pipelined", transfers=True), enqueue_ms=2)
    assert len(waits) == 2, "for the origin, and for the last query"
    assert queries.d2h_ms == pytest.approx(0.1)
    assert (queries.round_trip_ms >= queries.end_to_end_ms - 1e-5).all()


def graph_of(cuda, times_ms):
    return capture(lambda stream: [cuda.work(stream, ms) for ms in times_ms], 1)


def test_a_layers_time_in_a_graph_has_the_gap_before_it_and_not_the_cost_of_events(cuda):
    def launch(graph, stream):
        """A graph takes 2 µs to start. The kernel of 7 µs waits 1 µs for one before it."""
        gaps_ms = sum(0.001 for ms, _ in graph[1:] if ms == 0.007)
        return cuda.work(stream, 0.002 + gaps_ms + sum(ms for ms, _ in graph))

    cuda.cuGraphLaunch = launch
    graph = graph_of(cuda, [0.004, 0.001, 0.005, 0.007, 0.003])
    assert added_times(graph, [1, 2, 1, 1], 1) == pytest.approx([0.006, 0.006, 0.008, 0.003])


@pytest.mark.parametrize(("layers", "ms"), [(301, 0.001), (40, 1)])
def test_a_large_graph_is_not_cut_into_layers(cuda, layers, ms):
    assert added_times(graph_of(cuda, [ms] * layers), [1] * layers, 1) is None
    assert cuda.clock.now < 0.2
