import json
import re

import models
import numpy as np
import pytest
from command import environment, steadyrt

from steadyrt import load, trtexec
from steadyrt.interface import context

TENSORRT = environment("gpu", STANDIN_TENSORRT="10.3.0")
NUMBER = r"([\d.e+-]+)"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trtexec")
    log = steadyrt(
        *("trtexec", f"--onnx={models.dense(folder)}", "--shapes=x:2x4", "--warmUp=50"),
        *("--duration=0", "--iterations=120", "--avgRuns=40", "--exportTimes=times.json"),
        *("--exportLayerInfo=layers.json", "--verbose"),
        env=TENSORRT,
        cwd=folder,
    ).stdout
    return log, json.loads((folder / "times.json").read_text()), folder


def test_the_summary_follows_from_the_exported_rows(result):
    log, rows, _ = result
    for label, field in (("Latency", "latencyMs"), ("GPU Compute Time", "computeMs")):
        line = rf"\[I\] {label}: min = {NUMBER} ms, max = {NUMBER} ms, mean = {NUMBER} ms, "
        line += rf"median = {NUMBER} ms, percentile\(90%\) = .* percentile\(99%\) = {NUMBER} ms\n"
        (printed,) = re.findall(line, log)
        values = sorted(row[field] for row in rows)
        expected = [values[0], values[-1], np.mean(values), np.median(values), values[-2]]
        assert list(map(float, printed)) == pytest.approx(expected, rel=1e-4)
    (throughput,) = re.findall(rf"Throughput: {NUMBER} qps", log)
    walltime_ms = rows[-1]["endD2hMs"] - rows[0]["startH2dMs"]
    assert float(throughput) == pytest.approx(len(rows) / walltime_ms * 1e3, rel=1e-4)


def test_the_rows_are_trtexecs_without_the_warm_up(result):
    log, rows, _ = result
    assert " ".join(rows[0]) == (
        "startEnqMs endEnqMs startH2dMs endH2dMs startComputeMs endComputeMs startD2hMs endD2hMs "
        "h2dMs computeMs d2hMs latencyMs"
    )
    # Queries that were still waiting when the warm-up ended count too, however many there are.
    assert sum(row["startEnqMs"] >= 50 for row in rows) <= 121
    assert len(rows) >= 120
    assert rows[0]["startComputeMs"] >= 50
    assert f"Timing trace has {len(rows)} queries" in log


def test_the_log_has_trtexecs_frame(result):
    log, _, folder = result
    first, *middle, last = log.splitlines()
    assert first.startswith("&&&& RUNNING TensorRT.trtexec")
    assert last.startswith("&&&& PASSED TensorRT.trtexec")
    assert all(re.match(r"\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] \[[IWV]\] ", line) for line in middle)
    assert log.count("Average on 40 runs - GPU latency: ") == 3
    assert "[V] [TRT] Timing tactics." in log
    assert json.loads((folder / "layers.json").read_text())["Layers"][0]["Name"] == "conv"


def test_idle_time_pauses_between_queries(tmp_path):
    flags = ("--idleTime=5", "--exposeDMA", "--duration=0", "--warmUp=0", "--exportTimes=t.json")
    steadyrt("trtexec", "--onnx=demo:tiny", *flags, env=TENSORRT, cwd=tmp_path)
    starts = [row["startH2dMs"] for row in json.loads((tmp_path / "t.json").read_text())]
    assert len(starts) == 10
    assert np.diff(starts).min() >= 5 + 1.39


def test_an_unsupported_flag_fails_by_name():
    done = steadyrt("trtexec", "--onnx=demo:tiny", "--exportOutput", status=2)
    assert "does not support --exportOutput" in done.stderr
    assert done.stdout.splitlines()[-1].startswith("&&&& FAILED")


@pytest.mark.no_gpu
def test_without_tensorrt_it_fails_and_names_the_flag_for_the_cpu():
    done = steadyrt("trtexec", "--onnx=demo:tiny", "--duration=0.05", status=2)
    assert "--backend=onnxruntime" in done.stderr
    assert "GPU Compute Time" not in done.stdout
    steadyrt("trtexec", "--onnx=demo:tiny", "--useCudaGraph", status=2)


@pytest.mark.parametrize(("flags", "saves"), [("", 1), ("--dumpProfile", 2)])
def test_the_record_is_saved_again_only_for_a_profile(flags, saves, tmp_path, monkeypatch):
    saved, save = [], context.save
    monkeypatch.setattr(context, "save", lambda *given: saved.append(save(*given)))
    quick = "--onnx=demo:tiny --backend=onnxruntime --warmUp=0 --duration=0"
    record = trtexec(f"{quick} {flags}", output=tmp_path / "r.json")
    kept = load(tmp_path / "r.json")
    assert (len(saved), len(kept.profiles)) == (saves, saves - 1)
    assert kept.findings == record.findings
    assert "steadyrt bench" in next(one.remedy for one in kept.findings if one.id == "one-run")
