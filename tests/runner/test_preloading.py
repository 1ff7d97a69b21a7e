"""Processes that load before their round: each is still fresh, and none is left behind."""

import psutil
import pytest

from steadyrt.records.options import Options
from steadyrt.runner import preloading
from steadyrt.runner.building import build_model
from steadyrt.runner.jobs import Request
from steadyrt.runner.preloading import preload
from steadyrt.runner.rounds import time_round


def build():
    request = Request("demo:tiny", Options(backend="onnxruntime", threads=1), [])
    return build_model(request, lambda _: None)


@pytest.fixture
def builds(monkeypatch):
    monkeypatch.setattr(preloading, "usual_threads", lambda: 6)
    monkeypatch.setattr(preloading, "_SLOW_LOAD_S", 0)
    with build() as a, build() as b:
        yield a, b


def pids(builds):
    return {process.pid for built in builds for process in built.preloaded}


@pytest.mark.parametrize("sides", [1, 2])
def test_each_round_uses_up_one_process_of_each_build(builds, sides):
    builds = builds[:sides]
    preload(builds, 3)
    loaded = pids(builds)
    for left in (3, 2, 1):
        preload(builds, left)
        assert len(pids(builds) & loaded) == len(pids(builds)) == left * sides
        assert min(time_round(builds, "latency", 0.02)) > 0
    assert not any(map(psutil.pid_exists, loaded))


def test_the_cores_limit_the_processes_and_closing_a_build_ends_them(builds):
    preload(builds, 100)
    assert len(loaded := pids(builds)) == 6
    for built in builds:
        built.close()
    assert not any(map(psutil.pid_exists, loaded))


@pytest.mark.parametrize("change", [{"device_memory_share": 0.3}, {"peak_memory_bytes": 2**50}])
def test_nothing_is_loaded_early_where_memory_is_short(builds, change):
    builds[0].result = builds[0].result._replace(**change)
    preload(builds, 3)
    assert not pids(builds)


def test_a_build_that_loads_quickly_is_not_loaded_early(builds, monkeypatch):
    monkeypatch.setattr(preloading, "_SLOW_LOAD_S", 1000)
    preload(builds, 3)
    assert not pids(builds)


def test_after_a_failure_the_rounds_start_their_own_processes(builds):
    result = builds[1].result
    builds[1].result = result._replace(backend="no such backend")
    preload(builds, 3)
    builds[1].result = result
    preload(builds, 3)
    assert not pids(builds)
    assert min(time_round(builds, "latency", 0.02)) > 0
