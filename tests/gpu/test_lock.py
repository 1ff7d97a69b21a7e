"""`lock` and `build` on a real GPU. tests/conformance has more for TensorRT."""

import subprocess
import sys
from pathlib import Path

import pytest
from command import as_json, steadyrt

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


def test_templates_with_neighbours_to_fuse_are_replayed(tmp_path):
    pytest.importorskip("torch")
    flags = ("--lock", tmp_path / "m.lock", "--compile", "max-autotune", "--no-reference", *QUICK)
    rebuild = as_json("lock", f"{FACTORIES}:fuses", *flags)["rebuild"]
    assert (rebuild["same_tactics"], rebuild["misses"], rebuild["timed"]) == (True, [], 0)
