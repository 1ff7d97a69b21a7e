"""ONNX Runtime's CUDA provider on a real GPU."""

import models
import numpy as np
import onnxruntime
import psutil
import pytest
from command import as_json, finding_ids

import steadyrt
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.onnxruntime.backend import OnnxRuntime
from steadyrt.backends.protocol import BuildTask
from steadyrt.demos.catalogue import write_demo
from steadyrt.formats.model_file import open_model
from steadyrt.records.options import Options

pytestmark = pytest.mark.skipif(
    "CUDAExecutionProvider" not in onnxruntime.get_available_providers(),
    reason="needs onnxruntime-gpu",
)
CUDA = ("--backend", "onnxruntime", "--provider", "cuda", "--runs", 1, "--run-time", 0.2)


@pytest.mark.parametrize("flags", [(), ("--cuda-graph", "--no-transfers"), ("--streams", 2)])
def test_events_time_it_and_its_kernels_have_names(tmp_path, flags):
    record = as_json("bench", "demo:cnn", *CUDA, *flags, "-o", tmp_path / "a.json")
    assert not {"host-loop", "cuda-graph-failed"} & set(finding_ids(record))
    assert record["build"]["clocks"]["compute_ms"] == "cuda-events"
    assert record["estimates"]["compute_ms"]["value"] > 0.01
    assert len(steadyrt.load(tmp_path / "a.json").build.layers) > 3


def test_different_inputs_give_their_own_outputs_under_a_graph(tmp_path, rng):
    options = Options(provider="cuda", cuda_graph=True)
    model = open_model(write_demo("demo:cnn", tmp_path))
    backend = OnnxRuntime("onnxruntime", BuildTask(model, options, tmp_path))
    samples = [{"input": rng.normal(size=(1, 3, 96, 96)).astype(np.float32)} for _ in range(2)]
    runner = backend.load(samples, loop := backend.build(samples).loop)
    assert loop.cuda_graph
    runner.measure(LoopConfig(0, 4, 4))
    found = []
    for number, sample in enumerate(samples):
        runner.workloads[0].outputs[number][0].fill(np.uint8(0))
        runner.query(number)
        found.append(runner.outputs()["output"])
        assert np.array_equal(found[-1], backend.probe().run(sample)["output"])
    assert not np.array_equal(*found)


def test_a_concatenation_does_not_make_the_memory_grow(tmp_path):
    # ONNX Runtime puts 8 bytes for each output element in pinned memory: 80 MB in 1,000 queries.
    graph = "(float[9999] a, float[1] b) => (float[10000] y) { y = Concat<axis = 0>(a, b) }"
    model = open_model(models.write_model(tmp_path / "m.onnx", graph))
    backend = OnnxRuntime("onnxruntime", BuildTask(model, Options(provider="cuda"), tmp_path))
    samples = [{"a": np.ones(9999, np.float32), "b": np.ones(1, np.float32)}]
    runner = backend.load(samples, backend.build(samples).loop)
    runner.measure(LoopConfig(0, 1000, 1000))
    before = psutil.Process().memory_info().rss
    runner.measure(LoopConfig(0, 10_000, 10_000))
    assert psutil.Process().memory_info().rss - before < 100e6


def test_a_lock_is_rebuilt_with_its_kernels_and_bits(tmp_path):
    as_json("lock", "demo:cnn", "--lock", tmp_path / "m.lock", *CUDA, "--max-time", 5)
    rebuild = as_json("build", "demo:cnn", "--lock", tmp_path / "m.lock")
    assert (rebuild["same_tactics"], rebuild["same_bits"]) == (True, True)
