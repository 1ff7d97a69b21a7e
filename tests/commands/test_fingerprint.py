import base64
import gzip
import json

import faults
import models
import numpy as np
import pytest
from files import H200

import steadyrt
from steadyrt.commands.determinism.machines import compare_outputs, sample_prints
from steadyrt.formats import fingerprint_file
from steadyrt.records.determinism import Tolerance

QUICK = {
    "backend": "onnxruntime",
    "levels": "call",
    "calls": 4,
    "reference": False,
    "remedies": False,
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("fingerprint") / "cnn.json"
    steadyrt.determinism("demo:cnn", save_fingerprint=path, seed=7, **QUICK)
    return path


def test_the_same_machine_matches_from_the_seed_alone(saved):
    record = steadyrt.determinism("demo:cnn", against=saved, require="machine", **QUICK)
    assert (record.levels.machine.exact, record.gate.passed) == (True, True)
    assert (record.against.changed, record.against.matching_outputs) == ({}, ["output"])
    assert saved.stat().st_size < 10_000


def test_another_machine_is_sized_located_and_explained(saved, tmp_path):
    found = json.loads(saved.read_text())
    found["environment"]["cpu"], found["build"]["library_version"] = "Another CPU", "0.1"
    for name in list(found["layers"])[4:]:
        found["layers"][name] += "0"
    for sample in found["samples"]:
        sample["outputs"]["output"] |= {"sha256": "0", "values": "AAAA" * 13 + "AA=="}
    (tmp_path / "other.json").write_text(json.dumps(found))
    record = steadyrt.determinism("demo:cnn", against=tmp_path / "other.json", **QUICK)
    machine = record.levels.machine
    assert (machine.exact, machine.first_layer, machine.size) == (False, "Conv_4", "large")
    assert record.against.changed.keys() == {"device", "library"}
    assert "Another CPU in the fingerprint" in steadyrt.to_text(record)


def test_it_holds_only_digests_of_the_users_inputs(tmp_path, rng):
    graph = "(float[3, 4] x) => (float[3, 4] y, float[3, 4] same) { y = Exp(x) same = Identity(x) }"
    path, file = models.write_model(tmp_path / "m.onnx", graph), tmp_path / "print.json.gz"
    private = rng.random((3, 4), np.float32)
    steadyrt.determinism(path, inputs=private, save_fingerprint=file, **QUICK)
    assert base64.b64encode(private.tobytes()) not in gzip.decompress(file.read_bytes())
    assert steadyrt.determinism(path, against=file, inputs=private, **QUICK).levels.machine.exact
    with pytest.raises(steadyrt.InputError, match="Pass the same --inputs"):
        steadyrt.determinism(path, against=file, **QUICK)
    with pytest.raises(steadyrt.InputError, match="other inputs"):
        steadyrt.determinism(path, against=file, inputs=np.ones((3, 4)), **QUICK)
    with pytest.raises(steadyrt.InputError, match="another model"):
        steadyrt.determinism(faults.planted(tmp_path, faults.none), against=file, **QUICK)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:900], "not a complete steadyrt fingerprint"),
        (lambda text: text.replace('"format_version":2', '"format_version":9'), "Upgrade"),
        (lambda text: text.replace('"shape":[1,10]', '"shape":[1,11]'), "is damaged"),
        (lambda text: text.replace('{"dtype":"float32"', '{"dtype":"O"'), "is damaged"),
        (
            lambda text: text.replace('"fingerprint"', '"bench"'),
            "not a complete steadyrt fingerprint",
        ),
    ],
)
def test_a_damaged_one_is_refused(saved, tmp_path, damage, words):
    (tmp_path / "bad.json").write_text(damage(saved.read_text()))
    with pytest.raises(steadyrt.InputError, match=words):
        steadyrt.determinism("demo:cnn", against=tmp_path / "bad.json", **QUICK)


def test_it_is_never_written_over_the_one_that_is_read(saved):
    with pytest.raises(steadyrt.InputError, match="is an input too"):
        steadyrt.determinism("demo:cnn", against=saved, save_fingerprint=saved, **QUICK)


def test_one_wrong_value_of_a_large_output_is_beyond_the_tolerance(rng):
    values = rng.random((100, 1000), np.float32)
    (kept,), changed = sample_prints([{}], [{"y": values}]), values + np.float32(1e-6)
    changed[43, 21] = -1000
    (found,), partial = compare_outputs(kept.outputs, {"y": changed}, Tolerance(atol=1e-3))
    assert (found.beyond_tolerance, partial) == (1, [])


def test_an_output_too_large_to_hold_is_sized_from_its_kept_values(rng, monkeypatch):
    monkeypatch.setattr(fingerprint_file, "WHOLE_OUTPUTS_BYTES", 1000)
    values = rng.random((100, 1000), np.float32)
    (kept,), changed = sample_prints([{}], [{"y": values}]), values.copy()
    changed[:, ::4] += np.float32(0.5)
    (found,), partial = compare_outputs(kept.outputs, {"y": changed}, None)
    assert (found.share, found.max_abs) == pytest.approx((0.25, 0.5), abs=0.03)
    assert (found.top1_share, partial) == (pytest.approx(0.75, abs=0.15), ["y"])
    values[0, 1] += np.float32(1e-3)
    assert compare_outputs(kept.outputs, {"y": values}, None)[0][0].share is None


def test_one_that_a_gpu_saved_in_format_1_is_checked_on_the_cpu():
    record = steadyrt.determinism("demo:cnn", against=H200 / "fingerprint-format-1.json", **QUICK)
    machine = record.levels.machine
    assert (machine.exact, machine.size, machine.first_layer) == (False, "rounding", "Conv_0")
    assert record.against.changed["device"][0] == "NVIDIA H200"
