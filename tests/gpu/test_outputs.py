"""What the GPU loop computes equals what ONNX Runtime computes on the CPU."""

from importlib.util import find_spec

import models
import numpy as np
import onnxruntime
import pytest
from installed_tensorrt import needs_fp16_flag

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import BuildTask
from steadyrt.backends.tensorrt.backend import TensorRt
from steadyrt.demos.catalogue import write_demo
from steadyrt.formats.model_file import open_model
from steadyrt.formats.onnx_model import read_onnx
from steadyrt.records.options import Options

pytestmark = pytest.mark.gpu


def check_against_onnxruntime(path, samples, **options):
    task = BuildTask(open_model(path), Options(no_tf32=True, **options), path.parent)
    backend = TensorRt("tensorrt", task)
    backend.inputs(read_onnx(path).inputs)
    build = backend.build(samples)
    runner = backend.load(samples, build.loop)
    runner.query()
    # Whatever the last context's outputs hold afterwards, the timed loop put there.
    context = runner.workloads[-1]
    for buffer in (buffer for buffers in context.outputs for buffer in buffers):
        buffer.fill(np.full(1, 0xFF, np.uint8))
    timed = runner.measure(LoopConfig(0, 4 * len(samples), 1000))
    assert len(timed.queries.start_ms) == 4 * len(samples) * build.loop.streams

    reference = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    for index, sample in enumerate(samples):
        (found,), (expected,) = context.read_outputs(index).values(), reference.run(None, sample)
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-3)
    return build


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pipelined": True, "spin_wait": False},
        {"cuda_graph": True, "transfers": False},
        {"pipelined": True, "cuda_graph": True, "streams": 2},
    ],
    ids=str,
)
def test_each_sample_gets_its_own_outputs(tmp_path, rng, options):
    samples = [{"input": rng.standard_normal((1, 128), np.float32)} for _ in range(3)]
    build = check_against_onnxruntime(write_demo("demo:tiny", tmp_path), samples, **options)
    assert build.loop.cuda_graph == options.get("cuda_graph", False)
    assert set(build.precisions) == {"fp32"}


def test_samples_of_several_shapes_run_without_a_graph(tmp_path, rng):
    samples = [
        {"ids": rng.integers(0, 7, (1, n)), "attention_mask": np.ones((1, n), np.int64)}
        for n in (5, 9, 2)
    ]
    build = check_against_onnxruntime(models.embedding(tmp_path), samples, cuda_graph=True)
    assert not build.loop.cuda_graph
    assert "cuda-graph-failed" in [finding.id for finding in build.findings]


@pytest.mark.skipif(not find_spec("tensorrt"), reason="TensorRT-RTX 1.4 has no NonZero")
def test_an_output_whose_shape_depends_on_the_data(tmp_path):
    graph = "(float[6] x) => (int64[1, n] y) { y = NonZero(x) }"
    samples = [{"x": np.float32(x)} for x in ([0, 1, 0, 2, 0, 0], [1, 1, 1, 1, 0, 1])]
    check_against_onnxruntime(models.write_model(tmp_path / "m.onnx", graph), samples)


def test_an_input_that_is_a_shape(tmp_path):
    graph = "(float[1] x, int64[2] size) => (float[a, b] y) { y = Expand(x, size) }"
    samples = [{"x": np.float32([3]), "size": np.array([2, 5])}]
    check_against_onnxruntime(models.write_model(tmp_path / "m.onnx", graph), samples)


def test_a_half_precision_model_is_reported_as_one(tmp_path, rng):
    graph = "(float16[8, 64] x) => (float16[8, 64] y) { y = MatMul(x, w) }"
    path = models.write_model(tmp_path / "m.onnx", graph, w=np.eye(64, dtype=np.float16))
    samples = [{"x": rng.random((8, 64)).astype(np.float16)}]
    build = check_against_onnxruntime(path, samples, fp16=needs_fp16_flag())
    assert set(build.precisions) == {"fp16"}


def test_weights_in_an_external_file(tmp_path):
    check_against_onnxruntime(models.with_external_data(tmp_path), [{"x": np.ones((3, 4), "f4")}])
