"""Locks for a range of shapes, and locks that are verified without the user's inputs."""

import json
from pathlib import Path

import models
import numpy as np
import pytest
from command import QUICK, as_json, python, steadyrt
from files import ids

import steadyrt as api

FACTORIES = Path(__file__).parents[1] / "torch_factories.py"
CPU = {"backend": "onnxruntime", "threads": 1, "optimization_level": 3, "runs": 1, "run_time": 0.05}
RANGE = {"min_shapes": "*:1x2", "opt_shapes": "*:4x8", "max_shapes": "*:16x32"}
EVERY_BATCH = """
import sys, steadyrt, torch
from torch_factories import retrained
module, (model, _) = steadyrt.build(sys.argv[1], lock=sys.argv[2]).module, retrained()
for batch in range(1, 13):
    x = torch.randn(batch, 16, 32)
    torch.testing.assert_close(module(x)["scores"], model(x)["scores"], atol=1e-4, rtol=0)
try:
    module(torch.randn(4, 17, 32))
except steadyrt.SteadyrtError:
    print("refused")
"""


@pytest.fixture(scope="module")
def ranged(tmp_path_factory):
    model = models.embedding(folder := tmp_path_factory.mktemp("ranged"))
    return model, folder / "m.lock", api.lock(model, lock=folder / "m.lock", **RANGE, **CPU)


def test_a_range_is_verified_at_its_three_shapes_and_says_so(ranged):
    model, lock, record = ranged
    assert record.rebuild.shapes == ["1x2", "4x8", "16x32"]
    text = " ".join(api.to_text(api.build(model, lock=lock, load=False)).split())
    assert "compared at these shapes: 1x2; 4x8; 16x32" in text


def test_bench_takes_any_shape_in_the_range_and_no_other(ranged):
    model, lock, _ = ranged
    bench = as_json("bench", model, "--lock", lock, "--shapes", "*:5x9", *QUICK)
    assert [one["shapes"] for one in bench["build"]["inputs"]] == [[[5, 9]], [[5, 9]]]
    error = steadyrt("bench", model, "--lock", lock, "--shapes", "*:17x9", status=2).stderr
    assert "range of 1x2 to 16x32" in " ".join(error.split())


def test_a_range_with_a_shape_that_fails_is_not_locked(tmp_path):
    graph = "(float[n] x) => (float[4] y) { y = Add(x, w) }"
    model = models.write_model(tmp_path / "m.onnx", graph, w=np.ones(4, np.float32))
    shapes = {"min_shapes": "x:1", "opt_shapes": "x:4", "max_shapes": "x:5"}
    with pytest.raises(api.SteadyrtError, match="includes 'x':5, which fails"):
        api.lock(model, lock=tmp_path / "m.lock", **shapes, **CPU)


def test_the_accuracy_is_checked_at_the_ends_of_the_range(tmp_path):
    graph = "(float[n] x) => (float[n] y) { y = Identity(x) }"
    model = models.write_model(tmp_path / "m.onnx", graph)
    graph = """(float[n] x) => (float[n] y) {
        size = Size(x)
        large = Greater(size, four)
        error = Cast<to = 1>(large)
        y = Add(x, error)
    }"""
    reference = models.write_model(tmp_path / "r.onnx", graph, four=np.int64(4))
    given = {"lock": tmp_path / "m.lock", "reference": reference, "opt_shapes": "x:2", **CPU}
    with pytest.raises(api.MismatchError):
        api.lock(model, max_shapes="x:5", **given)
    assert api.lock(model, max_shapes="x:4", **given).verified


def test_build_needs_no_inputs_again_but_bench_does(tmp_path):
    model, lock = models.dense(tmp_path), tmp_path / "m.lock"
    for rows in (2, 3):
        np.save(tmp_path / f"x{rows}.npy", np.full((rows, 4), 7, np.float32))
    (tmp_path / "x").mkdir()
    for file in tmp_path.glob("*.npy"):
        file.rename(tmp_path / "x" / file.name)
    api.lock(model, lock=lock, inputs=tmp_path / "x", **CPU)
    assert json.loads(lock.read_text())["entries"][0]["probe"]
    assert api.build(model, lock=lock).same_bits
    assert api.build(model, lock=lock, inputs=tmp_path / "x").same_bits
    with pytest.raises(api.InputError, match="Pass them again"):
        api.bench(model, lock=lock)


def test_a_model_that_refuses_generated_values_is_locked_with_its_own(tmp_path):
    graph = """(float[1] x) => (float[1] y) {
        shifted = Sub(x, offset)
        index = Cast<to = 7>(shifted)
        y = Gather(table, index)
    }"""
    weights = {"offset": np.float32(100), "table": np.ones(3, np.float32)}
    model, lock = models.write_model(tmp_path / "m.onnx", graph, **weights), tmp_path / "m.lock"
    inputs = {"x": np.float32([101])}
    api.lock(model, lock=lock, inputs=inputs, **CPU)
    assert api.build(model, lock=lock, inputs=inputs).same_bits
    bench = api.bench(model, lock=lock, inputs={"x": np.float32([102])}, runs=1, run_time=0.05)
    assert "bits-not-verified" in ids(bench)
    with pytest.raises(api.InputError, match="Pass them again"):
        api.build(model, lock=lock)


def test_generated_values_that_give_only_nan_verify_nothing(tmp_path):
    graph = "(float[2] x) => (float[2] y) { low = Sub(x, five)\n y = Sqrt(low) }"
    model = models.write_model(tmp_path / "m.onnx", graph, five=np.float32(5))
    api.lock(model, lock=tmp_path / "m.lock", inputs={"x": np.float32([6, 9])}, **CPU)
    with pytest.raises(api.InputError, match="Pass them again"):
        api.build(model, lock=tmp_path / "m.lock")


def test_typed_inputs_can_be_locked_at_another_batch_size(tmp_path):
    graph = "(float[batch, 2, 2] x) => (float[batch, 2, 2] y) { y = Neg(x) }"
    arguments = (models.write_model(tmp_path / "m.onnx", graph), "--lock", tmp_path / "m.lock")
    flags = ("--threads", 1, "--optimization-level", 3, "--inputs", "x:1,2,3,4", "--batch", 3)
    assert as_json("lock", *arguments, *flags, *QUICK)["verified"]


@pytest.mark.slow
def test_generated_values_that_take_another_branch_verify_nothing(tmp_path):
    pytest.importorskip("torch")
    source = (
        "import torch\ndef f(): return (lambda x: x / 9 if x.max() > 2 else x + 1), torch.ones(2)"
    )
    (tmp_path / "m.py").write_text(source)
    model, lock = f"{tmp_path / 'm.py'}:f", tmp_path / "m.lock"
    api.lock(model, lock=lock, inputs={"x": np.float32([6, 9])}, provider="cpu", runs=1)
    with pytest.raises(api.InputError, match="Pass them again"):
        api.build(model, lock=lock)


@pytest.mark.slow
def test_inductor_takes_every_batch_of_the_range_without_compiling(tmp_path):
    pytest.importorskip("torch")
    model, lock = f"{FACTORIES}:retrained", tmp_path / "m.lock"
    shapes = (
        "--min-shapes",
        "x:1x16x32",
        "--opt-shapes",
        "x:4x16x32",
        "--max-shapes",
        "x:12x16x32",
    )
    options = ("--compile", "default", "--provider", "cpu", "--threads", 1, "--builds", 1)
    record = as_json("lock", model, "--lock", lock, *shapes, *options, *QUICK)
    assert record["rebuild"]["shapes"] == ["1x16x32", "4x16x32", "12x16x32"]
    bench = as_json("bench", model, "--lock", lock, "--batch", 5, *QUICK)
    assert bench["build"]["inputs"][0]["shapes"] == [[5, 16, 32]]
    done = python("-c", EVERY_BATCH, model, lock, cwd=FACTORIES.parent)
    assert done.stdout.split() == ["refused"], done.stderr


def test_every_shape_gets_a_graph_whatever_the_model_does_with_its_size(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    from steadyrt.backends.shape_ranges import ShapeRange
    from steadyrt.backends.torch import compiled_model
    from steadyrt.backends.torch.program import Program

    monkeypatch.setattr(
        compiled_model, "inductor", lambda _: torch._dynamo.lookup_backend("aot_eager")
    )
    monkeypatch.setattr(compiled_model, "prefer_earlier_graphs", lambda: None)

    def cover(model):
        program = Program(model, ((torch.ones(4),), {}), torch.device("cpu"), tmp_path)
        compiled = compiled_model.CompiledModel(
            program, "default", {"x": ShapeRange((1,), (4,), (40,))}
        )
        return compiled, [shapes["x"][0] for shapes in compiled.cover_range()]

    compiled, sizes = cover(lambda x: x.sin() if x.shape[0] % 16 else x.cos())
    assert sizes == [4, 1, 32]
    compiled.sealed = True
    found = [bool(compiled.call(torch.zeros(size))[0]) for size in range(1, 41)]
    assert found == [size % 16 == 0 for size in range(1, 41)]
    assert cover(lambda x: x.view(-1, 4) if x.shape[0] > 1 else x + 1)[1][-1] == 1

    def after_a_break(x):
        x = x + 1
        torch._dynamo.graph_break()
        return x.sin() if x.shape[0] != 17 else x.cos()

    assert cover(after_a_break)[1] == [4, 1, 17]
    with pytest.raises(api.InputError, match="needs 8 graphs or more"):
        cover(lambda x: sum(x[index] for index in range(x.shape[0])))
