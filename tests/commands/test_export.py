"""`build --export` and `steadyrt.pinned`: a locked build in a process that is not steadyrt's."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import models
import numpy as np
import pytest
from command import QUICK, as_json, environment, lucky_tensorrt, python, steadyrt

import steadyrt as api

FACTORIES = Path(__file__).parents[1] / "torch_factories.py"
CPU = {"backend": "onnxruntime", "threads": 1, "optimization_level": 2, "runs": 1, "run_time": 0.05}
INDUCTOR = ("--compile", "max-autotune", "--provider", "cpu", "--threads", 1, "--builds", 1)
WITHOUT_STEADYRT = """
import runpy, sys
sys.modules["steadyrt"] = None
runpy.run_path(sys.argv.pop(), run_name="__main__")
"""
PINNED = """
import sys, steadyrt, torch
from torch._inductor import config, select_algorithm
from torch_factories import retrained

def state():
    return select_algorithm.AlgorithmSelectorCache.do_autotuning, config.fx_graph_cache

def attempt(x, calls=True):
    torch._dynamo.reset()
    try:
        with steadyrt.pinned(sys.argv[1]), torch.no_grad():
            compiled = torch.compile(model, mode="max-autotune", dynamic=False)
            return calls and compiled(x)["scores"]
    except steadyrt.MismatchError as error:
        print(error)

from steadyrt.stats.differences import whole_digest
torch.set_num_threads(1)
torch.manual_seed(0)
(model, x), before = retrained(), state()
print(whole_digest(attempt(x).numpy()))
attempt(x[:2])
attempt(x, calls=False)
print(state() == before)
"""


def check(folder, env=None):
    line = [sys.executable, "-c", WITHOUT_STEADYRT, folder / "check.py"]
    return subprocess.run(line, env=env, capture_output=True, text=True)


@pytest.fixture
def exported(tmp_path):
    model, lock = models.with_external_data(tmp_path), tmp_path / "m.lock"
    api.lock(model, lock=lock, **CPU)
    return model, lock, api.build(model, lock=lock, export=tmp_path / "out", load=False)


def test_an_export_checks_itself_anywhere_and_fails_if_it_was_changed(exported, tmp_path):
    assert "weights.bin" in exported[2].export.files
    (tmp_path / "weights.bin").unlink()
    folder = (tmp_path / "out").rename(tmp_path / "moved")
    assert check(folder).returncode == 0
    saved = json.loads((folder / "session.json").read_text())["session_options"]
    assert saved["graph_optimization_level"] == "ORT_ENABLE_EXTENDED"
    assert not any(str(tmp_path) in file.read_text() for file in folder.glob("*.json"))
    (folder / "weights.bin").write_bytes(np.ones(8, np.float32).tobytes())
    assert "These outputs differ from the locked build's: y" in check(folder).stderr


def test_the_manuals_check_passes_on_the_exports_session(exported, tmp_path, monkeypatch):
    import onnxruntime

    manual = (Path(__file__).parents[2] / "docs" / "export.md").read_text()
    code = manual.split("```py\n")[1].partition("```")[0]
    monkeypatch.chdir(tmp_path)
    Path("out").rename("deploy")
    exec(code, {"session": onnxruntime.InferenceSession("deploy/model.onnx")})
    Path("deploy/probe/input-0.bin").write_bytes(bytes(16))
    with pytest.raises(AssertionError):
        exec(code, {"session": onnxruntime.InferenceSession("deploy/model.onnx")})


def test_an_export_replaces_only_an_export(exported, tmp_path):
    model, lock, _ = exported
    api.build(model, lock=lock, export=tmp_path / "out", load=False)
    (notes := tmp_path / "out" / "config.pbtxt").write_text("mine")
    for folder in (tmp_path / "out", tmp_path, notes):
        with pytest.raises(api.InputError, match="other files than an export"):
            api.build(model, lock=lock, export=folder, load=False)
    assert notes.read_text() == "mine"
    assert not list(tmp_path.glob(".*"))


def test_the_probe_never_has_the_users_values(tmp_path):
    model, lock, secret = (
        models.dense(tmp_path),
        tmp_path / "m.lock",
        np.full((2, 4), 7, np.float32),
    )
    api.lock(model, lock=lock, inputs={"x": secret}, **CPU)
    for inputs in ({}, {"inputs": {"x": secret}}):
        api.build(model, lock=lock, export=tmp_path / "out", load=False, **inputs)
        probe = np.fromfile(tmp_path / "out" / "probe" / "input-0.bin", np.float32)
        assert (probe.size, 7 in probe) == (8, False)


def test_typed_values_stay_out_of_the_probe_too(tmp_path):
    arguments = (models.dense(tmp_path), "--lock", tmp_path / "m.lock", "--inputs", "x:7,7,7,7")
    steadyrt("lock", *arguments, "--threads", 1, "--optimization-level", 3, *QUICK)
    steadyrt("build", *arguments, "--export", tmp_path / "out")
    assert 7 not in np.fromfile(tmp_path / "out" / "probe" / "input-0.bin", np.float32)


def test_a_package_refuses_what_it_was_not_compiled_for(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    from steadyrt.backends.shape_ranges import ShapeRange
    from steadyrt.backends.torch.package import Package, write_package
    from steadyrt.backends.torch.program import Program

    made = []
    loaded = SimpleNamespace(run=lambda given: made[0].module()(*given))
    monkeypatch.setattr(torch._inductor, "aoti_compile_and_package", lambda e, **_: made.append(e))
    monkeypatch.setattr(torch._C._aoti, "AOTIModelPackageLoader", lambda *_: loaded)
    examples = (torch.ones(2), 2.0), {}
    program = Program(lambda x, scale: (x * scale, x + 1), examples, torch.device("cpu"), tmp_path)
    write_package(program, "default", {"x": ShapeRange((1,), (2,), (3,))}, tmp_path)
    package = Package(program, tmp_path)
    scaled, _ = package(torch.ones(3), 2.0)
    assert scaled.tolist() == [2, 2, 2]
    for arguments in ((torch.ones(2), 9.0), (torch.ones(4), 2.0), (torch.ones(2).double(), 2.0)):
        with pytest.raises(api.InputError):
            package(*arguments)


@pytest.mark.parametrize("version", ["8.5.3", "10.16.0"])
def test_tensorrts_export_has_the_engine_and_the_cache(tmp_path, version):
    arguments = (models.ones(tmp_path), "--lock", tmp_path / "m.lock")
    env = lucky_tensorrt(tmp_path, {"tactic": 3}, version=version)
    steadyrt("lock", *arguments, "--builds", 1, *QUICK, env=env)
    text = steadyrt("build", *arguments, "--export", tmp_path / "out", env=env).stdout
    assert "model.engine, probe, timing.cache" in " ".join(text.split())
    assert check(tmp_path / "out", env).returncode == 0
    engine = tmp_path / "out" / "model.engine"
    engine.write_bytes(engine.read_bytes().replace(b'"tactic": 3', b'"tactic": 4'))
    assert check(tmp_path / "out", env).returncode == 1


def test_an_export_that_fails_its_check_is_not_handed_over(tmp_path):
    graph = "(bfloat16[2] x) => (float[2] y) { y = Cast<to = 1>(x) }"
    model, lock = models.write_model(tmp_path / "m.onnx", graph), tmp_path / "m.lock"
    api.lock(model, lock=lock, **CPU)
    with pytest.raises(api.MismatchError, match="fails its own check"):
        api.build(model, lock=lock, export=tmp_path / "out", load=False)
    assert {file.name for file in tmp_path.iterdir()} == {"m.onnx", "m.lock"}


@pytest.mark.slow
def test_a_package_has_the_locked_bits_without_the_models_code(tmp_path):
    pytest.importorskip("torch")
    arguments = (f"{FACTORIES}:products", "--lock", tmp_path / "m.lock")
    shapes = ("--min-shapes", "*:1x64x64", "--opt-shapes", "*:4x64x64")
    steadyrt("lock", *arguments, *INDUCTOR, "--aot", *shapes, "--runs", 1, "--run-time", 0.05)
    record = as_json("build", *arguments, "--export", tmp_path / "out")
    assert (record["timed"], record["shapes"]) == (0, ["1x64x64", "4x64x64"])
    assert check(tmp_path / "out").returncode == 0
    assert "cannot be timed" in steadyrt("profile", *arguments, status=2).stderr
    (entry,) = json.loads(arguments[2].read_text())["entries"]
    (output,) = json.loads((tmp_path / "out" / "export.json").read_text())["outputs"]
    assert output["sha256"].startswith(entry["queries"][0]["outputs"]["output"].split()[-1])


@pytest.mark.slow
def test_pinned_replays_the_lock_in_the_users_own_compile_and_raises_on_a_miss(tmp_path):
    pytest.importorskip("torch")
    arguments = (f"{FACTORIES}:retrained", "--lock", tmp_path / "m.lock")
    steadyrt("lock", *arguments, *INDUCTOR, "--runs", 1, "--run-time", 0.05)
    error = steadyrt("build", *arguments, "--export", tmp_path / "out", status=2).stderr
    assert "--aot" in error
    env = environment(TORCHINDUCTOR_CACHE_DIR=str(tmp_path / "cache"))
    done = python("-c", PINNED, arguments[2], env=env, cwd=FACTORIES.parent)
    assert done.returncode == 0, done.stderr
    bits, miss, unused, restored = done.stdout.splitlines()
    (entry,) = json.loads(arguments[2].read_text())["entries"]
    assert bits == entry["queries"][0]["outputs"]["output.scores"]
    assert "lacks the kernel for bmm 2x16x16" in miss
    assert "No template of" in unused
    assert restored == "True"


def test_pinned_refuses_a_lock_for_another_runtime(exported):
    pytest.importorskip("torch")
    with pytest.raises(api.InputError, match="has no Inductor build"), api.pinned(exported[1]):
        pass
