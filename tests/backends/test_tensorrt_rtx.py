"""The real TensorRT-RTX, which builds engines without a GPU."""

from importlib.util import find_spec

import models
import pytest
from command import QUICK, as_json, finding_ids, steadyrt

from steadyrt.backends.tensorrt.library import implement
from steadyrt.formats.model_file import open_model

pytestmark = pytest.mark.skipif(not find_spec("tensorrt_rtx"), reason="needs TensorRT-RTX")
BUILD = ("trtexec", "--backend=tensorrt-rtx", "--skipInference")


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    path = tmp_path_factory.mktemp("rtx") / "encoder.engine"
    shapes = ("--minShapes=*:1x1", "--optShapes=*:2x16", "--maxShapes=*:4x32")
    options = ("--noTF32", "--memPoolSize=workspace:256", "--builderOptimizationLevel=2")
    build = as_json(*BUILD, "--onnx=demo:encoder", f"--saveEngine={path}", *shapes, *options)
    assert build["engine_bytes"] == path.stat().st_size
    return path


def test_builds_a_real_engine(engine):
    import tensorrt_rtx

    assert open_model(engine).rtx_version == tensorrt_rtx.__version__
    assert engine.stat().st_size > 1000 * 128 * 4  # The embedding table alone.


def test_builds_from_external_data_and_names_what_has_no_effect(tmp_path):
    build = as_json(*BUILD, f"--onnx={models.with_external_data(tmp_path)}", "--avgTiming=4")
    assert "option-without-effect" in finding_ids(build)


def test_the_real_library_calls_back_into_an_implemented_interface():
    import tensorrt_rtx as trt

    logged = []
    logger = implement(trt.ILogger, log=lambda severity, message: logged.append(message))
    parser = trt.OnnxParser(network := trt.Builder(logger).create_network(0), logger)
    assert not parser.parse_from_file("no such file")
    assert (network.num_layers, any("no such file" in message for message in logged)) == (0, True)


def test_fp16_is_an_error_not_a_silent_fp32():
    assert "from the model" in steadyrt(*BUILD, "--onnx=demo:tiny", "--fp16", status=2).stderr


def test_an_operator_that_it_lacks_is_named(tmp_path):
    model = models.write_model(tmp_path / "m.onnx", "(float[2, 2] x) => (float y) { y = Det(x) }")
    assert "Det" in steadyrt(*BUILD, f"--onnx={model}", status=3).stderr


def test_a_truncated_engine_is_named(engine, tmp_path):
    (tmp_path / "cut.engine").write_bytes(engine.read_bytes()[:1000])
    assert "truncated" in steadyrt("bench", tmp_path / "cut.engine", status=2).stderr


def test_an_engine_from_another_version_is_named(engine, tmp_path):
    data = bytearray(engine.read_bytes())
    data[25] = 0
    (tmp_path / "old.engine").write_bytes(data)
    assert "another version" in steadyrt("bench", tmp_path / "old.engine", status=2).stderr


@pytest.mark.no_gpu
def test_with_no_gpu_tensorrt_names_the_driver_and_the_default_is_the_cpu():
    asked = steadyrt("bench", "demo:tiny", "--backend", "tensorrt", status=2)
    assert "NVIDIA driver" in asked.stderr
    record = as_json("bench", "demo:tiny", *QUICK)
    assert record["build"]["backend"] == "onnxruntime"
    assert not {"backend-unusable", "gpu-not-used"} & finding_ids(record)
