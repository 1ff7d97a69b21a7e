import hashlib
import json
import sys

import models
import numpy as np
import pytest
from command import QUICK, as_json, finding_ids, steadyrt

import steadyrt as api
from steadyrt.cli.running import load_command
from steadyrt.records.options import Options

CPU = ("--backend", "onnxruntime", "--threads", 1)


def test_the_json_has_the_fixed_keys_and_the_file_has_the_samples(tmp_path):
    model, path = models.dense(tmp_path), tmp_path / "record.json"
    shown = as_json("bench", model, *CPU, "--shapes", "x:8x4", *QUICK, "-o", path)
    for name in ("latency_ms", "compute_ms", "throughput_qps"):
        estimate = shown["estimates"][name]
        assert 0 < estimate["low"] <= estimate["value"] <= estimate["high"]
    assert shown["estimates"]["h2d_ms"] is None
    assert shown["model"]["sha256"] == hashlib.sha256(model.read_bytes()).hexdigest()
    assert shown["options"]["threads"] == 1
    assert "one-build" in finding_ids(shown)

    saved = json.loads(path.read_text())
    assert len(saved["runs"]) == 2
    for brief, full in zip(shown["runs"], saved["runs"], strict=True):
        assert brief == full | {"samples": None}
        assert brief["steady_state"].keys() == {"verdict", "start_query", "mean_ms"}
        timed = full["samples"]["latency_ms"][full["warmup_queries"] :]
        assert len(timed) == full["queries"]
        assert np.mean(timed) == pytest.approx(full["latency_ms"]["mean"])


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (("--precision", "100%", "--run-time", 0.05), "Stopped on reaching the precision"),
        (("--precision", "0.0001%", "--max-time", 1), "Stopped at the time limit of 1 s"),
    ],
)
def test_the_text_says_why_it_stopped_within_80_columns(flags, reason):
    done = steadyrt("bench", "demo:encoder", "--shapes", "sequence:4", *CPU, *flags)
    assert reason in done.stdout
    assert "at batch 1" in " ".join(done.stdout.split()[:40])
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert "run 1" in done.stderr


def test_python_takes_arrays_and_paths_and_prints_nothing(tmp_path, capfd):
    model = models.with_external_data(tmp_path)
    record = api.bench(model, inputs={"x": np.ones((3, 4))}, threads=1, runs=1, run_time=0.05)
    assert record.build.inputs[0].shapes == [[3, 4]]
    assert list(record.model.external_data_sha256) == ["weights.bin"]
    assert record.estimates.covers == "run"
    assert capfd.readouterr() == ("", "")


def test_a_program_is_not_taken_for_a_damaged_model(tmp_path):
    (tmp_path / "app").write_text("#!/bin/sh\necho 1.5\n")
    with pytest.raises(api.InputError, match=r"a program.*write cmd:/"):
        api.bench(tmp_path / "app")


def test_nan_in_an_output_is_reported(tmp_path):
    model = models.write_model(tmp_path / "m.onnx", "(float[9] x) => (float[9] y) { y = Log(x) }")
    assert "non-finite-outputs" in finding_ids(as_json("bench", model, *CPU, *QUICK))


def test_a_failure_at_a_guessed_shape_points_to_shapes(tmp_path):
    graph = "(float[batch] x) => (float[2, m] y) { y = Reshape(x, to) }"
    model = models.write_model(tmp_path / "m.onnx", graph, to=np.array([2, -1]))
    assert "(x:1); try --shapes" in steadyrt("bench", model, *CPU, status=3).stderr


@pytest.mark.parametrize("name", ["external.onnx", "weights.bin"])
def test_the_output_may_not_replace_any_part_of_the_model(tmp_path, name):
    model = models.with_external_data(tmp_path)
    before = (tmp_path / name).read_bytes()
    assert "is an input" in steadyrt("bench", model, *CPU, "-o", tmp_path / name, status=2).stderr
    assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"precision": "fp16"}, "--fp16"),
        ({"precision": "0.5"}, "percentage"),
        ({"precision": "0%"}, "percentage"),
        ({"precision": "1%", "runs": 3}, "only one"),
        ({"max_time": float("nan")}, "--max-time"),
        ({"runs": 0}, "--runs"),
        ({"threads": 0}, "--threads cannot be 0"),
        ({"thread": 1}, "Did you mean 'threads'"),
        ({"backend": "tvm"}, "no backend 'tvm'"),
        ({"backend": "onnxruntime", "cuda_graph": True}, "--cuda-graph needs --provider cuda"),
        ({"backend": "onnxruntime", "optimization_level": 5}, "0 .none. to 3"),
        ({"backend": "onnxruntime", "save_engine": "m.engine"}, "no engine to save"),
    ],
)
def test_a_bad_request_is_named(keywords, message):
    with pytest.raises(api.InputError, match=message):
        api.bench("demo:tiny", **keywords)


def test_an_error_is_one_line_and_json_stays_json(tmp_path):
    done = steadyrt("bench", tmp_path / "a\x1b[31m.onnx", "--json", status=2)
    assert done.stderr.endswith("a\\x1b[31m.onnx does not exist.\n")
    assert finding_ids(json.loads(done.stdout)) == {"bad-input"}


@pytest.mark.real_processes
def test_a_module_in_the_current_folder_does_not_reach_the_workers(tmp_path, monkeypatch):
    (tmp_path / "onnx.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    assert len(api.bench("demo:tiny", threads=1, runs=1, run_time=0.01).runs) == 1


def test_every_option_is_a_flag_so_that_a_suggested_command_can_be_run():
    flags = load_command("bench").params
    assert set(Options.__struct_fields__) <= {flag.name for flag in flags}


def test_a_log_in_place_of_a_model_is_sent_to_explain(tmp_path):
    (log := tmp_path / "trtexec.log").write_text("&&&& RUNNING TensorRT.trtexec\n")
    assert "steadyrt explain" in steadyrt("bench", log, status=2).stderr
