"""Fingerprints of each format, as earlier releases wrote them."""

import json
from pathlib import Path

import models
import numpy as np
import pytest

import steadyrt

SAVED = Path(__file__).parents[1] / "recordings" / "cpu"
QUICK = {"levels": "call", "calls": 4, "reference": False, "remedies": False}


@pytest.fixture
def tile(tmp_path):
    graph = "(float[batch, 4] x) => (float[batch, 1200] y) { y = Tile(x, times) }"
    return models.write_model(tmp_path / "tile.onnx", graph, times=np.array([1, 300]))


def test_format_1_brings_its_own_inputs(tile):
    saved = SAVED / "fingerprint-own-inputs-format-1.json"
    record = steadyrt.determinism(
        tile, backend="onnxruntime", against=saved, require="machine", **QUICK
    )
    assert (record.levels.machine.exact, record.gate.passed) == (True, True)


def test_format_2_brings_its_shapes(tile):
    saved = SAVED / "fingerprint-format-2.json"
    record = steadyrt.determinism(
        tile, backend="onnxruntime", against=saved, require="machine", **QUICK
    )
    assert (record.levels.machine.exact, record.gate.passed) == (True, True)


def test_a_tolerance_is_not_passed_on_the_sample_that_format_1_holds(tile, tmp_path):
    found = json.loads((SAVED / "fingerprint-own-inputs-format-1.json").read_text())
    found["samples"][0]["outputs"]["y"]["sha256"] = "of a value that it does not hold"
    (saved := tmp_path / "f.json").write_text(json.dumps(found))
    record = steadyrt.determinism(tile, backend="onnxruntime", against=saved, atol=1.0, **QUICK)
    assert (record.gate.passed, record.gate.undecided) == (None, ["machine"])
    assert record.levels.machine.size == "unknown"


@pytest.mark.preload("torch._dynamo")
def test_format_1_says_nothing_of_outputs_that_were_no_tensors():
    pytest.importorskip("torch")
    model, saved = f"{SAVED.parents[1]}/saved_factories.py:clamp", "fingerprint-torch-format-1.json"
    record = steadyrt.determinism(model, provider="cpu", against=SAVED / saved, **QUICK)
    machine = record.levels.machine
    assert (machine.differences, list(machine.uncompared)) == ([], ["output.rows"])
    assert record.against.matching_outputs == ["output.y"]
