"""`measure` on a virtual clock, so that each call takes exactly its planted time."""

import itertools
import sys
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from planted import covers, noise

import steadyrt


@pytest.fixture
def spend(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    for module in ("backends.loop_config", "backends.host_loop", "commands.measure.run"):
        monkeypatch.setattr(f"steadyrt.{module}.perf_counter", lambda: clock.now)

    def advance(milliseconds):
        clock.now += milliseconds / 1e3

    return advance


def test_the_first_call_and_the_warm_up_are_kept_apart(spend, rng):
    times = itertools.chain([500], [3] * 100, 2 * noise(rng, 50_000, 0.05))
    record = steadyrt.measure(lambda: spend(next(times)), precision="0.2%")
    (run,) = record.runs
    assert record.stop.reason == "precision"
    assert record.cold_start.first_query_ms == pytest.approx(500)
    assert run.warmup_queries == pytest.approx(100, abs=10)
    assert covers(record.estimates.latency_ms, 2)
    assert covers(record.estimates.throughput_qps, 500)
    assert "this run only" in " ".join(steadyrt.to_text(record).split())


def test_a_call_that_never_settles_stops_at_the_time_limit(spend):
    times = (1 + number / 1000 for number in itertools.count())
    record = steadyrt.measure(lambda: spend(next(times)), max_time=5)
    assert record.stop.reason == "max-time"
    assert {"unsteady", "precision-not-reached"} <= {finding.id for finding in record.findings}


def test_a_call_slower_than_the_time_limit_gets_a_mean_but_no_interval(spend):
    record = steadyrt.measure(lambda: spend(5000), max_time=1)
    assert record.estimates.latency_ms.value == pytest.approx(5000)
    assert record.estimates.latency_ms.low is record.estimates.latency_p99_ms.low is None
    assert record.estimates.latency_p99_ms.value == record.estimates.latency_max_ms.value == 5000
    text = " ".join(steadyrt.to_text(record).split())
    assert "latency p99 5,000 ms too few queries" in text
    assert "latency max 5,000 ms of 3 queries" in text


def test_it_waits_for_cuda_which_the_call_itself_starts_unless_given_a_sync(spend, monkeypatch):
    calls = []
    cuda = SimpleNamespace(is_initialized=lambda: bool(calls), synchronize=lambda: spend(9))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    waited = steadyrt.measure(lambda: calls.append(spend(1)))
    assert waited.estimates.latency_ms.value == pytest.approx(10)
    own = steadyrt.measure(lambda: spend(1), sync=lambda: spend(4))
    assert own.estimates.latency_ms.value == pytest.approx(5)


def test_the_callables_own_error_comes_through():
    with pytest.raises(ZeroDivisionError):
        steadyrt.measure(lambda: 1 / 0)


async def coroutine():
    pass


@pytest.mark.parametrize("thing", [3, coroutine])
def test_what_would_time_nothing_is_refused(thing):
    with pytest.raises(steadyrt.InputError, match="lambda"):
        steadyrt.measure(thing)


def test_a_callable_that_only_starts_its_work_is_refused():
    async def infer():
        pass

    def tokens():
        yield 1

    for function in (lambda: infer(), lambda: tokens(), Future):
        with pytest.raises(steadyrt.InputError, match="its work"):
            steadyrt.measure(function)
    assert steadyrt.measure(Future, sync=lambda: None, max_time=0.05).runs
