"""ONNX Runtime's CUDA provider in the GPU loop, against a stand-in."""

import os

import models
import numpy as np
import pytest
from command import STANDINS, as_json, environment, finding_ids, python, steadyrt

pytestmark = pytest.mark.real_processes
CUDA = ("--backend", "onnxruntime", "--provider", "cuda")
BRIEF = (*CUDA, "--runs", 1, "--run-time", 0.05)

LOAD_TWO_SAMPLES = """
import sys, numpy as np
from pathlib import Path
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.onnxruntime.backend import OnnxRuntime
from steadyrt.backends.protocol import BuildTask
from steadyrt.formats.model_file import open_model
from steadyrt.records.options import Options

model = Path(sys.argv[1])
options = Options(provider="cuda", provider_options={"enable_cuda_graph": sys.argv[2]})
backend = OnnxRuntime("onnxruntime", BuildTask(open_model(model), options, model.parent))
samples = [{"x": np.float32([1, 2])}, {"x": np.float32([3, 4, 5])}]
runner = backend.load(samples, loop := backend.build(samples).loop)
"""
PRINT_OUTPUTS = """
runner.measure(LoopConfig(0, 4, 4))
for number in (0, 1):
    runner.query(number)
    print(loop.cuda_graph, runner.outputs()["y"], backend.probe().run(samples[number])["y"])
"""
PRINT_WAITS = """
from sitecustomize import WAITED
runner.measure(LoopConfig(0, 450, 450))
print(sum(WAITED))
"""
NEGATE = "(float[n] x) => (float[n] y) { y = Neg(x) }"


def with_cuda(**variables):
    env = environment("gpu", **variables)
    return env | {"PYTHONPATH": f"{STANDINS / 'ort_cuda'}{os.pathsep}{env['PYTHONPATH']}"}


def test_it_is_timed_by_events_and_its_kernels_tell_builds_apart(tmp_path):
    model, a, b = models.dense(tmp_path), tmp_path / "a.json", tmp_path / "b.json"
    plain = as_json("bench", model, *BRIEF, "-o", a, env=with_cuda())
    times = [plain["estimates"][name]["value"] for name in ("h2d_ms", "compute_ms", "d2h_ms")]
    assert times == pytest.approx([0.3, 2, 0.1], rel=0.01)
    assert plain["build"]["clocks"]["compute_ms"] == "cuda-events"

    flags = ("--cuda-graph", "--no-transfers", "-o", b)
    tuned = as_json("bench", model, *BRIEF, *flags, env=with_cuda(STANDIN_ORT_KERNEL="other"))
    assert tuned["estimates"]["latency_ms"]["value"] == pytest.approx(1.5, rel=0.01)
    assert {change["layer"] for change in as_json("diff", a, b)["changed"]} == {"gemm", "other"}


def test_each_sample_has_its_own_graph_and_a_probe_has_none(tmp_path):
    model = models.write_model(tmp_path / "m.onnx", NEGATE)
    done = python("-c", LOAD_TWO_SAMPLES + PRINT_OUTPUTS, model, "1", env=with_cuda())
    assert done.stdout.splitlines() == [
        "True [-1. -2.] [-1. -2.]",
        "True [-3. -4. -5.] [-3. -4. -5.]",
    ], done.stderr


@pytest.mark.parametrize(("graph", "waits"), [("0", "2"), ("1", "0")])
def test_a_few_queries_wait_and_so_free_pinned_memory_but_not_that_of_a_graph(
    tmp_path, graph, waits
):
    model = models.write_model(tmp_path / "m.onnx", NEGATE)
    done = python("-c", LOAD_TWO_SAMPLES + PRINT_WAITS, model, graph, env=with_cuda())
    assert done.stdout.strip() == waits, done.stderr


def test_a_graph_that_is_not_possible_is_reported(tmp_path):
    env = with_cuda(STANDIN_ORT_NO_GRAPH="1")
    record = as_json("bench", models.dense(tmp_path), *BRIEF, "--cuda-graph", env=env)
    assert "cuda-graph-failed" in finding_ids(record)
    assert record["estimates"]["compute_ms"]["value"] == pytest.approx(2, rel=0.01)


def test_outputs_that_cannot_be_bound_are_timed_by_the_host_or_refused(tmp_path):
    graph = "(float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x, x) }"
    model = models.write_model(tmp_path / "m.onnx", graph)
    record = as_json("bench", model, *BRIEF, env=with_cuda())
    assert "host-loop" in finding_ids(record)
    assert record["build"]["clocks"]["latency_ms"] == "host"
    done = steadyrt("bench", model, *BRIEF, "--no-transfers", env=with_cuda(), status=2)
    assert "y is a seq(tensor(float))" in " ".join(done.stderr.split())


@pytest.mark.slow
def test_a_lock_verifies_its_kernels(tmp_path):
    model, lock = models.dense(tmp_path), tmp_path / "m.lock"
    np.save(inputs := tmp_path / "x.npy", np.ones((2, 4), np.float32))
    given = ("--lock", lock, "--inputs", inputs)
    search = ("--provider-options", "cudnn_conv_algo_search=HEURISTIC", "--cuda-graph")
    steadyrt("lock", model, *given, *BRIEF, *search, env=with_cuda())
    rebuild = as_json("build", model, *given, env=with_cuda())
    assert (rebuild["same_tactics"], rebuild["same_bits"]) == (True, True)
    steadyrt("build", model, *given, env=with_cuda(STANDIN_ORT_KERNEL="other"), status=1)


def test_cuda_bindings_that_are_too_new_for_the_driver_are_refused_before_the_build(tmp_path):
    env = environment("gpu", STANDIN_TENSORRT="10.3.0", STANDIN_BINDINGS="13000")
    done = steadyrt("bench", models.dense(tmp_path), "--backend", "tensorrt", env=env, status=2)
    assert "for 12.4. Run: pip install 'cuda-bindings<13'" in " ".join(done.stderr.split())
