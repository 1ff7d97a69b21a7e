"""The commands, end to end, on a real GPU."""

import json

import models
import numpy as np
import pytest
from command import as_json, steadyrt
from installed_tensorrt import needs_fp16_flag
from transformer import write_transformer

from steadyrt import load

pytestmark = pytest.mark.gpu


def test_bench_measures_every_metric_with_the_clocks_beside_it(tmp_path):
    path = tmp_path / "record.json"
    shown = steadyrt("bench", "demo:cnn", "--runs", 2, "--run-time", 0.4, "-o", path).stdout
    assert "one query at a time" in " ".join(shown.split())
    run = load(path).runs[0]
    rows = run.samples
    np.testing.assert_allclose(
        rows.latency_ms, rows.h2d_ms + rows.compute_ms + rows.d2h_ms, atol=1e-5
    )
    assert (rows.start_ms[1:] >= rows.end_ms[:-1] - 1e-3).all()
    assert run.latency_ms.mean <= run.end_to_end_ms.mean <= run.round_trip_ms.mean
    # The host's clock and the chain of events share one axis.
    assert np.median(np.abs(rows.compute_start_ms - rows.enqueue_start_ms)) < 0.5
    assert run.gpu.gpu_mhz.min > 100


def test_trtexec_writes_its_files_and_its_engine_loads_again(tmp_path):
    engine, times, layers = (tmp_path / name for name in ("m.engine", "t.json", "l.json"))
    log = steadyrt(
        *("trtexec", f"--onnx={models.dense(tmp_path)}", "--minShapes=x:1x4", "--optShapes=x:4x4"),
        *("--maxShapes=x:8x4", "--duration=0.2", "--useCudaGraph", f"--saveEngine={engine}"),
        *(f"--exportTimes={times}", f"--exportLayerInfo={layers}"),
    ).stdout
    assert f"Timing trace has {len(json.loads(times.read_text()))} queries" in log
    assert json.loads(layers.read_text())["Layers"]

    record = as_json("bench", engine, "--runs", 1, "--run-time", 0.1)
    assert record["build"]["inputs"][0]["shapes"] == [[4, 4]]
    assert "1x4 to 8x4" in steadyrt("bench", engine, "--shapes", "x:9x4", status=2).stderr

    engine.write_bytes(b"ftrt" + bytes(4096))
    assert "another version" in steadyrt("bench", engine, status=2).stderr


def test_diff_inspects_engines(tmp_path):
    graph = "({0}[8, 64] x) => ({0}[8, 64] y) {{ y = MatMul(x, w) }}"
    engines = []
    for kind, dtype in (("float", np.float32), ("float16", np.float16)):
        model = models.write_model(
            tmp_path / "m.onnx", graph.format(kind), w=np.eye(64, dtype=dtype)
        )
        engines.append(tmp_path / f"{kind}.engine")
        flags = ["--fp16"] if kind == "float16" and needs_fp16_flag() else []
        flags += ["--skipInference", f"--saveEngine={engines[-1]}"]
        steadyrt("trtexec", f"--onnx={model}", *flags)
    record = as_json("diff", *engines)
    assert record["identical"] is False
    assert (set(record["a"]["precisions"]), set(record["b"]["precisions"])) == ({"fp32"}, {"fp16"})
    assert as_json("diff", engines[0], engines[0])["identical"]


def test_compare_interleaves_two_engines_on_one_gpu():
    sides = "demo:cnn", "demo:cnn --cuda-graph"
    record = as_json("compare", *sides, "--builds", 1, "--runs", 2, "--run-time", 0.2)
    assert (record["design"], record["contrasts"][0]["units"]) == ("interleaved", [2, 2])
    run = record["sides"][1]["builds"][0]["runs"][0]["measured"]
    assert run["gpu"]["gpu_mhz"]["min"] > 100
    assert run["throughput_qps"] * run["latency_ms"]["mean"] <= 1000


def test_variance_identifies_each_build():
    record = as_json("variance", "demo:cnn", "--builds", 2, "--runs", 2, "--run-time", 0.1)
    assert record["variants_told_by"] == ["tactics", "outputs"]
    assert all(build["engine_bytes"] and build["memory_bytes"] for build in record["builds"])


def test_a_profile_at_three_shapes_names_the_models_nodes(tmp_path):
    shapes = ("--min-shapes", "*:1x16", "--opt-shapes", "*:4x64", "--max-shapes", "*:64x256")
    record = as_json(
        "profile", write_transformer(tmp_path), *shapes, "--runs", 2, "--run-time", 0.05
    )
    small, _, large = (profile["layers_ms"]["value"] for profile in record["profiles"])
    assert 0 < small < large
    if not record["build"]["library_version"].startswith("8."):
        assert any(layer["nodes"] for layer in record["profiles"][0]["layers"])


def test_trtexec_exports_a_profile_with_dynamic_shapes_and_a_graph(tmp_path):
    path = tmp_path / "profile.json"
    flags = ("--shapes=*:2x32", "--duration=0.1", "--useCudaGraph", f"--exportProfile={path}")
    steadyrt("trtexec", f"--onnx={write_transformer(tmp_path)}", *flags)
    count, *layers = json.loads(path.read_text())
    assert count["count"] > 1
    assert sum(layer["percentage"] for layer in layers) == pytest.approx(100, abs=0.1)


def test_bench_at_a_rate():
    record = as_json("bench", "demo:cnn", "--rate", 100, "--runs", 1, "--run-time", 0.5)
    found = record["estimates"]
    assert found["latency_ms"]["value"] > found["round_trip_ms"]["value"]
    assert found["throughput_qps"]["value"] == pytest.approx(100, rel=0.2)
