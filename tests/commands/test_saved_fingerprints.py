"""Fingerprints of each format, as earlier releases wrote them."""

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
