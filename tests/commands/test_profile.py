import json
from pathlib import Path

import models
import numpy as np
import onnx
import pytest
from command import as_json, environment, finding_ids, steadyrt

from steadyrt import InputError, explain, load, profile, to_text
from steadyrt.demos.catalogue import write_demo

BRIEF = {"runs": 1, "run_time": 0.02, "backend": "onnxruntime", "threads": 1}
QUICK = ("--runs", 2, "--run-time", 0.05)
RANGE = ("--min-shapes", "x:1x4", "--opt-shapes", "x:2x4", "--max-shapes", "x:8x4")


def tensorrt(**variables):
    return environment("gpu", STANDIN_TENSORRT="10.3.0", **variables)


def test_tensorrt_at_min_opt_and_max_with_both_exports(tmp_path):
    """The stand-in's layers take 1 ms a row and 0.25 ms, each reported in two parts."""
    saved = ("--export-profile", tmp_path / "p.json", "--export-trace", tmp_path / "t.json")
    flags = (*RANGE, *QUICK, *saved, "--cuda-graph")
    record = as_json("profile", models.dense(tmp_path), *flags, env=tensorrt())
    assert record["build"]["loop"]["cuda_graph"]
    assert [one["shapes"]["x"] for one in record["profiles"]] == ["1x4", "2x4", "8x4"]
    layers = [one["layers"][0] for one in record["profiles"]]
    assert [(one["average_ms"], one["low_ms"]) for one in layers] == [(1, 1), (2, 2), (8, 8)]
    assert layers[0]["nodes"] == ["a", "b"]
    largest = record["profiles"][2]
    assert largest["overhead"]["value"] == pytest.approx(8.25 / largest["plain_ms"]["value"])
    assert "opaque-layers" in finding_ids(record)

    (read,) = explain(tmp_path / "p.3.json").profiles
    assert [(one.name, one.average_ms) for one in read.layers] == [
        ("conv", 8),
        ('{ForeignNode["x]}', 0.25),
    ]
    assert json.loads((tmp_path / "p.1.json").read_text())[0]["count"] > 4
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert [event["dur"] for event in events if event["name"] == "conv"] == [1000, 2000, 8000]
    assert any(event["name"].startswith("copy to GPU") for event in events)


def test_an_engine_is_profiled_over_its_own_range(tmp_path):
    engine, env = tmp_path / "m.engine", tensorrt()
    steadyrt("bench", models.dense(tmp_path), *RANGE, *QUICK, "--save-engine", engine, env=env)
    record = as_json("profile", engine, "--runs", 1, "--run-time", 0.02, env=env)
    assert [one["source"] for one in record["profiles"]] == ["1x4", "2x4", "8x4"]
    assert "outside" in steadyrt("profile", engine, "--at", "x:9x4", env=env, status=2).stderr


def test_trtexec_profiles_dynamic_shapes_and_keeps_its_summary(tmp_path):
    flags = ("--minShapes=x:1x4", "--maxShapes=x:8x4", "--shapes=x:4x4", "--duration=0.05")
    flags += ("--dumpProfile", "--exportProfile=p.json", "--useCudaGraph")
    model = f"--onnx={models.dense(tmp_path)}"
    log = steadyrt("trtexec", model, *flags, env=tensorrt(), cwd=tmp_path).stdout
    (tmp_path / "run.log").write_text(log)
    printed, exported = (explain(tmp_path / name) for name in ("run.log", "p.json"))
    assert printed.runs[0].throughput_qps
    for found in (printed, exported):
        assert [layer.average_ms for layer in found.profiles[0].layers] == [4, 0.25]


@pytest.mark.parametrize("command", ["profile", "trtexec"])
def test_an_empty_profile_is_an_error_and_no_file(tmp_path, command):
    model, env = models.dense(tmp_path), tensorrt(STANDIN_SILENT_PROFILER="1")
    arguments = (model, *QUICK, "--export-profile", "p.json")
    if command == "trtexec":
        arguments = (f"--onnx={model}", "--duration=0.05", "--exportProfile=p.json")
    done = steadyrt(command, *arguments, env=env, cwd=tmp_path, status=3)
    assert "reported no layer" in done.stderr
    assert not (tmp_path / "p.json").exists()


@pytest.mark.parametrize("demo", ["demo:resnet50", "demo:encoder", "demo:tiny"])
def test_every_node_belongs_to_one_of_onnxruntimes_layers(tmp_path, demo):
    graph = onnx.load(write_demo(demo, tmp_path)).graph
    (found,) = profile(demo, shapes="sequence:4" if "encoder" in demo else None, **BRIEF).profiles
    assert sorted(n for layer in found.layers for n in layer.nodes) == sorted(
        node.name for node in graph.node
    )
    # What is fused with a convolution comes after it.
    for layer in (layer for layer in found.layers if any("Conv" in n for n in layer.nodes)):
        assert layer.nodes[0].startswith("Conv")


def test_nameless_nodes_go_by_their_outputs_and_the_costly_one_is_found(tmp_path):
    graph = """(float[n, 8] x) => (float[n, 512] z) {
        cheap = MatMul(x, narrow)
        bent = Sin(cheap)
        z = MatMul(bent, wide)
    }"""
    weights = {"narrow": np.ones((8, 512), np.float32), "wide": np.ones((512, 512), np.float32)}
    model = models.write_model(tmp_path / "m.onnx", graph, **weights)
    record = profile(model, at=["x:1x8", {"x": (256, 8)}], output=tmp_path / "r.json", **BRIEF)
    small, large = record.profiles
    assert [layer.nodes for layer in large.layers] == [("cheap",), ("bent",), ("z",)]
    assert large.layers[2].median_ms > max(large.layers[0].median_ms, small.layers[2].median_ms)
    assert load(tmp_path / "r.json") == record
    assert len(explain(tmp_path / "r.json").profiles) == 2
    assert max(map(len, to_text(record).splitlines())) <= 80


def test_a_loops_body_is_not_counted_twice(tmp_path):
    graph = """(float[64, 64] x) => (float[64, 64] y) {
        y = Loop(times, go, x) <body = step (int64 i, bool on, float[64, 64] a)
                => (bool still, float[64, 64] b) { still = Identity(on)  b = MatMul(a, a) }>
    }"""
    model = models.write_model(tmp_path / "m.onnx", graph, times=np.array(5), go=np.array(True))
    (layer,) = profile(model, **BRIEF).profiles[0].layers
    assert layer.nodes == ("y",)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"at": ["x:1x4"], "shapes": "x:1x4"}, "with --at, or"),
        ({"at": ["x:one"]}, "Cannot read the shapes"),
        ({"at": ["x:1x5"]}, "the model takes"),
        ({"streams": 2}, "one query at a time"),
        (
            {"at": ["x:1x4", "x:2x4"], "output": "p.2.json", "export_profile": "p.json"},
            "another output",
        ),
    ],
)
def test_bad_requests_name_their_cause(tmp_path, monkeypatch, keywords, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        profile(models.dense(tmp_path), backend="onnxruntime", **keywords)


@pytest.mark.preload("torch._dynamo")
@pytest.mark.parametrize("mode", [None, pytest.param("default", marks=pytest.mark.slow)])
def test_pytorch_has_totals_by_module_and_by_operator(mode):
    pytest.importorskip("torch")
    model = f"{Path(__file__).parents[1] / 'torch_factories.py'}:convolutions"
    record = profile(model, provider="cpu", compile=mode, runs=1, run_time=0.02, depth=1)
    (found,) = record.profiles
    assert {"0", "2"} <= {one.name for one in found.modules}
    assert any(one.name.startswith("conv") for one in found.operators)
    for totals in (found.modules, found.operators):
        assert sum(one.average_ms for one in totals) == pytest.approx(found.layers_ms.value)
    assert mode or "By operator:" in to_text(record)


def test_a_product_that_the_runtime_wraps_in_reshapes_keeps_its_nodes(tmp_path):
    graph = "(float[2, 64, 256] x) => (float[2, 64, 256] y) { p = MatMul(x, w)  y = Add(p, b) }"
    weights = {"w": np.ones((256, 256), np.float32), "b": np.ones(256, np.float32)}
    (found,) = profile(models.write_model(tmp_path / "m.onnx", graph, **weights), **BRIEF).profiles
    (named,) = (layer for layer in found.layers if layer.nodes)
    assert len(found.layers) == 3
    assert (named.nodes, "reshape" in named.name.lower()) == (("p", "y"), False)
    assert "MatMul + Add" in {one.name for one in found.operators}
