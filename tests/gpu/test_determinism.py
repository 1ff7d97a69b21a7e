"""`determinism` on a real GPU."""

from functools import partial
from pathlib import Path
from types import SimpleNamespace

import faults
import models
import numpy as np
import pytest
from command import as_json, finding_ids
from installed_tensorrt import has

from steadyrt.backends.protocol import BuildTask, save_samples
from steadyrt.backends.tensorrt.backend import TensorRt
from steadyrt.commands.determinism.capture import capture_pair
from steadyrt.commands.determinism.locate import locate
from steadyrt.commands.determinism.tally import Counterexample, Query
from steadyrt.formats.model_file import open_model
from steadyrt.formats.onnx_model import read_onnx
from steadyrt.records.options import Options

pytestmark = pytest.mark.gpu
FACTORIES = Path(__file__).parents[1] / "torch_factories.py"
TENSORRT = ("--backend", "tensorrt", "--runs", 2, "--builds", 2)


def test_a_clean_engine_is_exact_and_near_the_reference(tmp_path):
    path = faults.planted(tmp_path, faults.none)
    record = as_json("determinism", path, *TENSORRT, "--shapes", "x:6x32")
    for name in ("call", "process", "concurrency", "batch_neighbours"):
        assert record["levels"][name]["exact"], name
    assert record["levels"]["batch_size"]["tries"]
    assert record["reference"]["size"] in ("rounding", None)
    assert not record["unwritten"]


def test_a_planted_leak_is_within_the_first_layer(tmp_path):
    path, level = faults.planted(tmp_path, faults.leak, 40), "batch_neighbours"
    flags = ("--shapes", "x:6x32", "--levels", level, "--no-remedies")
    found = as_json("determinism", path, *TENSORRT, *flags)["levels"][level]
    assert "fault" in found["location"]["origins"][0]["nodes"]
    assert len(found["location"]["origins"][0]["nodes"]) < 10


def test_bisection_finds_a_leak_as_on_a_tensorrt_without_debug_tensors(tmp_path, rng):
    path = faults.planted(tmp_path, faults.leak, 40)
    task, a = BuildTask(open_model(path), Options(), tmp_path), rng.random((6, 32), np.float32)
    backend, samples = TensorRt("tensorrt", task), [{"x": a}, {"x": np.r_[a[:1], -a[1:]]}]
    backend.inputs(read_onnx(path).inputs)
    backend.build(samples)
    save_samples(task, samples)
    survey = backend.survey(samples[0])._replace(captures_all=False, layer_outputs=None)
    example = Counterexample(
        *(Query(sample, (0, 6)) for sample in samples), list(survey.flow.outputs)
    )
    context = SimpleNamespace(
        backend=backend, samples=samples, repeat=lambda calls, *_: range(calls)
    )
    capture = partial(capture_pair, example, lanes=1, calls=1, context=context)
    assert [o.nodes for o in locate(survey, example.differing_outputs, capture).origins] == [
        ["fault"]
    ]


@pytest.mark.skipif(not has("bf16"), reason="this TensorRT has no BF16")
def test_every_type_of_output(tmp_path):
    graph = """(float16[batch, 8] x) => (float16[batch, 8] h, bfloat16[batch, 8] b,
                                         bool[batch, 8] positive, int32[batch, 8] whole) {
        h = Neg(x)  b = Cast<to = 16>(x)  positive = Greater(x, h)  whole = Cast<to = 6>(x)
    }"""
    record = as_json("determinism", models.write_model(tmp_path / "m.onnx", graph), *TENSORRT)
    untried = [name for name, level in record["levels"].items() if level["exact"] is not True]
    assert untried == ["threads", "machine"]
    assert record["reference"]["exact"]


@pytest.mark.parametrize("flags", [(), ("--compile", "default")], ids=["eager", "inductor"])
def test_an_atomic_add_differs_from_call_to_call(flags):
    pytest.importorskip("torch")
    record = as_json("determinism", f"{FACTORIES}:atomic_add", "--levels", "call", *flags)
    call = record["levels"]["call"]
    assert (call["exact"], call["size"]) == (False, "rounding")
    assert call["first_layer"] == "1/index_add_"
    assert record["remedies"][0]["levels"] == {"call": True}


def test_memory_that_pytorch_leaves_unwritten_shows():
    pytest.importorskip("torch")
    flags = ("--levels", "call", "--no-remedies", "--no-reference")
    record = as_json("determinism", f"{FACTORIES}:half_written", *flags)
    assert record["unwritten"] == {"output": 6}
    assert "outputs-unwritten" in finding_ids(record)
