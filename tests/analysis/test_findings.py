import numpy as np
import pytest
from planted import back_to_back, noise, run_of

from steadyrt.analysis.bench.estimates import bench_record
from steadyrt.analysis.profile_findings import profiling_findings
from steadyrt.analysis.run import analyse_run, trtexec_warmup_queries
from steadyrt.records.bench import Stop
from steadyrt.records.build import Build, Device, Loop, Model
from steadyrt.records.columns import Telemetry
from steadyrt.records.layers import Profile
from steadyrt.records.options import Options
from steadyrt.records.profiling import Profiling
from steadyrt.telemetry.environment import describe_environment

COUNT = 3000
POSITION = np.arange(COUNT) / COUNT
TIME_MS = np.arange(0.0, 2500, 50)


def findings(rng, level=1.0, shares=(), readings=(), fixed_warmup_ms=None, **loop):
    """The ids for two healthy GPU runs, changed as the arguments say."""
    runs = []
    for _ in range(2):
        queries = back_to_back(noise(rng, COUNT) * level)
        for name, share in (
            {"compute_ms": 0.8, "enqueue_ms": 0.1, "h2d_ms": 0.2} | dict(shares)
        ).items():
            setattr(queries, name, queries.latency_ms * share)
        columns = {"gpu_mhz": 1980, "throttle_bits": 0x1} | dict(readings)
        telemetry = Telemetry(time_ms=TIME_MS, **{k: v + 0 * TIME_MS for k, v in columns.items()})
        warmup = fixed_warmup_ms and trtexec_warmup_queries(queries, fixed_warmup_ms)
        runs.append(analyse_run("planted", queries, telemetry, warmup))
    return finding_ids_of(runs, **loop)


def finding_ids_of(runs, **loop):
    build = Build(
        backend="b", library="L", library_version="1", device=Device("GPU"), loop=Loop(**loop)
    )
    model, stop = Model("m.onnx", "onnx"), Stop("runs", 6)
    record = bench_record(model, build, Options(), describe_environment(), runs, stop)
    return {finding.id for finding in record.findings} - {"one-build"}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, set()),
        ({"shares": {"enqueue_ms": 0.7}}, {"enqueue-bound"}),
        ({"shares": {"compute_ms": 0.4, "h2d_ms": 0.6}}, {"transfer-bound"}),
        ({"regime": "pipelined", "shares": {"compute_ms": 0.5}}, {"gpu-under-used"}),
        (
            {"regime": "pipelined", "shares": {"compute_ms": 0.5}, "idle_ms": 0.5},
            {"gpu-under-used"},
        ),
        ({"regime": "pipelined", "shares": {"compute_ms": 0.95}}, set()),
        ({"readings": {"throttle_bits": 0x24}}, {"throttled"}),
        ({"readings": {"gpu_mhz": 1980 - TIME_MS / 10}}, {"clock-unstable"}),
        ({"level": 1 + POSITION / 10}, {"unsteady"}),
        ({"level": np.where(POSITION < 0.2, 0.9, 1)}, {"slowdown"}),
        ({"level": np.where(POSITION < 0.2, 1.3, 1), "fixed_warmup_ms": 200}, {"warmup-too-short"}),
        ({"level": np.where(POSITION < 0.2, 1.3, 1), "fixed_warmup_ms": 900}, set()),
    ],
)
def test_each_fault_gives_its_finding_and_no_other(rng, change, expected):
    assert findings(rng, **change) == expected


@pytest.mark.parametrize(
    ("levels", "odd"),
    [
        ([1, 1.001, 0.999, 1, 1.13, 1.002], True),
        ([1, 1.001, 0.999, 1, 1.02, 1.002], False),
        ([1, 1.04, 0.97, 1.02, 1.09, 0.95], False),
    ],
)
def test_a_run_unlike_the_others_is_named(rng, levels, odd):
    runs = [run_of(noise(rng, 500) * level) for level in levels]
    assert ("odd-run" in finding_ids_of(runs)) == odd


def test_a_clock_that_rose_during_the_warm_up_is_not_unstable(rng):
    readings = {"gpu_mhz": np.where(TIME_MS < 700, 1500, 1980)}
    assert findings(rng, np.where(POSITION < 0.2, 1.3, 1), readings=readings) == set()


def test_a_profile_on_a_jetson_gets_the_remedy_for_a_jetson(rng):
    telemetry = Telemetry(time_ms=TIME_MS, gpu_mhz=900 - TIME_MS / 10)
    record = Profiling(
        model=Model("m.onnx", "onnx"),
        build=Build(backend="b", library="L", library_version="1", device=Device("Orin")),
        options=Options(),
        environment=describe_environment(),
        stop=Stop("runs", 6),
        processes=1,
        runs=[analyse_run("planted", back_to_back(noise(rng, COUNT)), telemetry)],
        profiles=[Profile(source="1x3", iterations=1, layers=[])],
    )
    (unstable,) = (one for one in profiling_findings(record) if one and one.id == "clock-unstable")
    assert "jetson_clocks" in unstable.remedy
