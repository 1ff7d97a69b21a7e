"""`lock` and `build` on a real GPU. tests/conformance has more for TensorRT."""

import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from command import as_json, steadyrt
from installed_tensorrt import needs_fp16_flag

from steadyrt.demos.catalogue import write_demo

pytestmark = pytest.mark.gpu
FACTORIES = Path(__file__).parents[1] / "torch_factories.py"
QUICK = ("--builds", 1, "--runs", 1, "--run-time", 0.05)
ENGINE = """
import gc, sys, steadyrt
engine = steadyrt.build("demo:cnn", lock=sys.argv[1]).engine
gc.collect()
print(engine.create_execution_context().get_tensor_shape("output"))
"""
MODULE = """
import sys, steadyrt, torch
record = steadyrt.build(sys.argv[1], lock=sys.argv[2])
print(record.verified, record.same_tactics, record.misses, record.timed)
print(tuple(record.module(torch.zeros(2048, 510).half().cuda()).shape))
"""


def python(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_an_application_gets_an_engine_that_outlives_its_record(tmp_path):
    steadyrt("lock", "demo:cnn", "--backend", "tensorrt", "--lock", tmp_path / "m.lock", *QUICK)
    assert python(ENGINE, tmp_path / "m.lock") == ["(1, 10)"]


@pytest.mark.parametrize("mode", ["default", "max-autotune"])
def test_inductor_is_replayed_with_no_timing(tmp_path, mode):
    pytest.importorskip("torch")
    model, lock = f"{FACTORIES}:autotuned", tmp_path / "m.lock"
    assert as_json("lock", model, "--lock", lock, "--compile", mode, *QUICK, "--debug")["verified"]
    assert python(MODULE, model, lock) == ["True True [] 0", "(2048, 64)"]


def test_one_build_of_a_search_is_timed_in_cuda_graphs(tmp_path):
    pytest.importorskip("torch")
    flags = ("--compile", "max-autotune", "--cuda-graph", *QUICK, "--builds", 2)
    record = as_json("lock", f"{FACTORIES}:autotuned", "--lock", tmp_path / "m.lock", *flags)
    found = [(one["graph_timing"], one["reason"]) for one in record["candidates"]]
    assert (found, record["typical"]) == ([(False, None), (True, None)], [1])


def test_templates_with_neighbours_to_fuse_are_replayed(tmp_path):
    pytest.importorskip("torch")
    flags = ("--lock", tmp_path / "m.lock", "--compile", "max-autotune", "--no-reference", *QUICK)
    rebuild = as_json("lock", f"{FACTORIES}:fuses", *flags)["rebuild"]
    assert (rebuild["same_tactics"], rebuild["misses"], rebuild["timed"]) == (True, [], 0)


@pytest.mark.parametrize(
    "model",
    [
        ("demo:cnn", "--backend", "tensorrt"),
        (f"{FACTORIES}:autotuned", "--compile", "max-autotune"),
    ],
    ids=["tensorrt", "inductor"],
)
def test_a_tuning_times_and_profiles_its_trials(tmp_path, model):
    pytest.importorskip("torch" if "--compile" in model else "tensorrt")
    arguments = (model[0], "--lock", tmp_path / "m.lock")
    flags = (*model[1:], "--cuda-graph", "--tune", "--tune-time", 60, *QUICK)
    tuning = as_json("lock", *arguments, *flags)["tuning"]
    unchanged, *others = tuning["trials"]
    assert tuning["failure"] is None
    assert unchanged["ratio"] == pytest.approx(1, abs=0.03)
    assert sum(filter(None, unchanged["shares"])) > 0.3
    assert any(trial["ratio"] for trial in others)
    if "--compile" in model:
        assert all(trial["ratio"] for trial in others if trial["choices"][0])
        assert tuning["sites"][0]["is_settings"]
    assert as_json("build", *arguments)["verified"]


@pytest.mark.parametrize(
    "model",
    [
        ("demo:cnn", "--backend", "tensorrt"),
        (f"{FACTORIES}:autotuned", "--compile", "max-autotune", "--aot", "--cuda-graph"),
    ],
    ids=["tensorrt", "aotinductor"],
)
def test_a_lock_is_updated_with_every_choice_and_then_exported(tmp_path, model):
    pytest.importorskip("torch" if "--compile" in model else "tensorrt")
    arguments = (model[0], "--lock", tmp_path / "m.lock")
    steadyrt("lock", *arguments, *model[1:], *QUICK)
    update = as_json("lock", *arguments, "--update", *QUICK)["update"]
    assert (update["new"], update["changed_layers"]) == (0, [])
    assert as_json("build", *arguments, "--export", tmp_path / "out")["export"]["files"]


def write_calibration_cache(model, path):
    """Scales that cover each tensor's values for one random input."""
    graph = onnx.load(model)
    inner = [name for node in graph.graph.node[:-1] for name in node.output]
    graph.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    feed = {"input": np.random.default_rng(0).uniform(-1, 1, (1, 3, 96, 96)).astype(np.float32)}
    names = [output.name for output in session.get_outputs()]
    tensors = feed | dict(zip(names, session.run(None, feed), strict=True))
    scales = {name: struct.pack(">f", abs(x).max() / 100).hex() for name, x in tensors.items()}
    lines = ["TRT-8503-EntropyCalibration2", *(f"{name}: {s}" for name, s in scales.items())]
    path.write_text("\n".join(lines))
    return path


@pytest.mark.skipif(not needs_fp16_flag(), reason="this TensorRT has no --int8")
def test_an_int8_lock_keeps_its_calibration(tmp_path):
    model = write_demo("demo:cnn", tmp_path)
    scales, lock = write_calibration_cache(model, tmp_path / "scales"), tmp_path / "m.lock"
    flags = ("--int8", "--calibration-cache", scales, "--min-cosine", 0.99)
    assert "int8" in as_json("lock", model, "--lock", lock, *flags, *QUICK)["build"]["precisions"]
    scales.unlink()
    assert as_json("build", model, "--lock", lock)["same_bits"]
