"""The stand-in trtexec writes files that our readers read, and refuses what trtexec does."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from models import dense, write_model

import steadyrt

TRTEXEC = Path(__file__).parents[1] / "standins" / "trtexec" / "trtexec"


@pytest.fixture
def trtexec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dense(tmp_path)
    Path("luck.json").write_text("[1, 3, 2]")

    def start(version, flags, log="log.txt", **settings):
        settings["builds"] = "luck.json"
        variables = {f"STANDIN_TRTEXEC_{name.upper()}": text for name, text in settings.items()}
        done = subprocess.run(
            [sys.executable, TRTEXEC, *flags.split()],
            env=os.environ | variables | {"STANDIN_TRTEXEC": version},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        Path(log).write_text(done.stdout)
        return done

    return start


@pytest.mark.parametrize(
    ("version", "compute_ms"), [("8.0.1", 1.65), ("8.4.1", 1.1), ("8.6.1", 1.1), ("11.0.0", 1.1)]
)
def test_explain_reads_the_log_and_its_exports(trtexec, version, compute_ms):
    exports = "--exportTimes=times.json --exportProfile=profile.json --separateProfileRun"
    assert trtexec(version, f"--onnx=dense.onnx {exports}").returncode == 0
    explained = steadyrt.explain(["log.txt", "times.json", "profile.json"])
    (run,) = explained.runs
    assert (run.setup.version, run.setup.device) == (version, "NVIDIA Stand-in")
    assert run.setup.inputs == run.setup.defaulted_inputs == {"x": "1x4"}
    assert run.setup.cuda_graph == (version == "11.0.0")
    assert run.queries == 400
    assert run.compute_ms.median == pytest.approx(compute_ms, rel=0.005)
    assert [layer.name for layer in explained.profiles[0].layers] == ["MatMul_0"]


@pytest.mark.parametrize(
    ("version", "flags", "suffix"),
    [
        ("8.0.1", "--buildOnly --verbose", "log"),
        ("8.5.3", "--buildOnly --verbose", "log"),
        (
            "10.3.0",
            "--skipInference --profilingVerbosity=detailed --exportLayerInfo={}.json",
            "json",
        ),
    ],
)
def test_diff_finds_the_tactic_that_luck_decides(trtexec, tmp_path, version, flags, suffix):
    write_model(tmp_path / "m.onnx", "(float[4] x) => (float[4] y) { t = Relu(x) y = Exp(t) }")
    for side in "ab":
        trtexec(version, f"--onnx=m.onnx {flags.format(side)}", log=f"{side}.log")
    found = steadyrt.diff(f"a.{suffix}", f"b.{suffix}")
    assert ([change.layer for change in found.changed], found.unchanged) == (["Relu_0"], 1)


def test_a_cache_keeps_the_luck_on_its_own_gpu(trtexec):
    def build(**settings):
        trtexec("8.5.3", "--onnx=dense.onnx --timingCacheFile=cache", **settings)
        explained = steadyrt.explain("log.txt")
        rejected = "timing-cache-rejected" in repr(explained)
        return round(explained.runs[0].compute_ms.median, 1), rejected, Path("cache").stat().st_size

    first = build()
    assert build() == first
    assert build(gpu="Other") == (1.3, True, first[2])
    assert build(gpu="Other", silent="1") == (1.2, False, first[2])


def test_outputs_come_from_the_model_and_the_inputs(trtexec):
    np.ones((3, 4), np.float32).tofile("x.bin")
    ranges = "--minShapes=x:2x4 --optShapes=x:2x4 --maxShapes=x:8x4"
    trtexec("8.6.1", f"--onnx=dense.onnx {ranges} --saveEngine=engine --skipInference")
    flags = "--shapes='x':3x4 --loadInputs='x':x.bin --exportOutput=y.json --dumpRawBindingsToFile"
    done = trtexec("8.6.1", f"--loadEngine=engine {flags}", error="ulp")
    assert "Output binding for y with dimensions 3x2 is created." in done.stdout
    (output,) = json.loads(Path("y.json").read_text())
    assert output == {"name": "y", "dimensions": "3x2", "values": [12, 16] * 3}
    raw = np.fromfile("y.output.3.2.fp32.raw", np.float32)
    assert raw[0] == np.nextafter(np.float32(12), np.float32(13))
    assert "optimization profiles" in trtexec("8.6.1", "--loadEngine=engine").stdout
    assert "Version tag does not match" in trtexec("8.5.3", "--loadEngine=engine").stdout


@pytest.mark.parametrize(
    ("version", "flags", "message"),
    [
        ("8.0.1", "--exportLayerInfo=layers.json", "Unknown option"),
        ("8.5.3", "--skipInference", "Unknown option"),
        ("10.3.0", "--workspace=64", "Unknown option"),
        ("11.0.0", "--fp16", "Unknown option"),
        ("8.5.3", "--noTF32 --noTF32", "Unknown option"),
        ("8.5.3", "--saveEngine=a --loadEngine=b", "Incompatible load and save"),
        ("8.4.1", "--maxShapes=x:2x4", "Must specify only"),
        ("11.0.0", "--tacticSources=-CUDNN", "Unknown tactic source"),
        ("11.0.0", "--inputIOFormats=fp16:chw", "Unknown TensorFormat"),
        ("10.3.0", "--errorOnTimingCacheMiss", "Timing cache miss"),
        ("8.2.1", "--loadInputs='x':dense.onnx", "Cannot find input tensor"),
    ],
)
def test_refuses_what_that_version_refuses(trtexec, version, flags, message):
    done = trtexec(version, f"--onnx=dense.onnx {flags}")
    assert done.returncode == 1
    assert message in done.stdout
    assert done.stdout.splitlines()[-1].startswith("&&&& FAILED")


@pytest.mark.parametrize(
    ("version", "settings", "status"),
    [
        ("8.5.3", {"gpu": "none"}, 134),
        ("10.3.0", {"fail": "abort"}, 1),
        ("8.5.3", {"fail": "silent"}, 0),
    ],
)
def test_ends_without_a_closing_line(trtexec, version, settings, status):
    done = trtexec(version, "--onnx=dense.onnx", **settings)
    assert (done.returncode, done.stdout.count("&&&&")) == (status, 1)
