"""The published JSON Schemas are current, take what steadyrt writes, and refuse what is broken."""

import gzip
import json
import runpy
from functools import cache, reduce
from operator import getitem
from pathlib import Path

import models
import numpy as np
import pytest
from command import QUICK, as_json, lucky_tensorrt
from files import H200, RECORD_FORMAT_1
from jsonschema import Draft202012Validator

import steadyrt
from steadyrt.formats.record_file import to_json_without_samples

SCHEMAS = Path(__file__).parents[2] / "schemas"
LOCK, FINGERPRINT = H200 / "inductor-format-1.lock", H200 / "fingerprint-format-1.json"
SAMPLES = sorted(H200.parent.glob("*/*-format-*"))
MISSING = object()


@cache
def validator(name):
    return Draft202012Validator(json.loads((SCHEMAS / f"{name}.schema.json").read_text()))


def schema_of(path):
    named = "fingerprint" if path.name.startswith("fingerprint") else "record"
    return "lock" if path.suffix == ".lock" else named


def read(path):
    data = path.read_bytes()
    return json.loads(gzip.decompress(data) if path.suffix == ".gz" else data)


def test_the_files_are_valid_schemas_and_what_make_schemas_writes():
    written = runpy.run_path(str(SCHEMAS / "generate.py"))["schemas"]()
    assert {path.name for path in SCHEMAS.glob("*.json")} == written.keys()
    for name, text in written.items():
        assert json.loads((SCHEMAS / name).read_text()) == json.loads(text), "run make schemas"
        Draft202012Validator.check_schema(json.loads(text))


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_a_recording_validates_with_and_without_its_samples(path):
    validator(schema_of(path)).validate(read(path))
    if schema_of(path) == "record":
        validator("record").validate(json.loads(to_json_without_samples(steadyrt.load(path))))


def test_there_is_a_recording_of_every_kind_of_record():
    kinds = {read(path)["kind"] for path in SAMPLES if schema_of(path) == "record"}
    assert kinds == set(validator("record").schema["then"]["properties"]["kind"]["enum"])


def test_a_failed_reading_is_a_null_that_validates(tmp_path):
    record = steadyrt.load(RECORD_FORMAT_1)
    record.runs = record.runs[:1]
    record.runs[0].telemetry.gpu_mhz[0] = np.nan
    steadyrt.save(record, tmp_path / "r.json")
    assert read(tmp_path / "r.json")["runs"][0]["telemetry"]["gpu_mhz"][0] is None
    validator("record").validate(read(tmp_path / "r.json"))


def test_live_output_validates(tmp_path):
    model, env = models.ones(tmp_path), lucky_tensorrt(tmp_path, {"tactic": 1})
    lock, saved, fingerprint = (tmp_path / name for name in ("m.lock", "r.json", "f.json"))
    for printed in (
        as_json("bench", model, *QUICK, "-o", saved, "--backend", "onnxruntime"),
        as_json("lock", model, "--lock", lock, "--builds", 1, *QUICK, env=env),
        as_json("determinism", model, "--levels", "call", "--save-fingerprint", fingerprint),
        as_json("trtexec", f"--onnx={model}", "--skipInference", env=env),
        as_json("bench", tmp_path / "missing.onnx", status=2),
        as_json("report", saved),
        read(saved),
    ):
        validator("record").validate(printed)
    assert read(lock)["entries"][0]["pins"]["timing_cache"]
    validator("lock").validate(read(lock))
    validator("fingerprint").validate(read(fingerprint))


@pytest.mark.parametrize(
    ("path", "keys", "value"),
    [
        (RECORD_FORMAT_1, ["kind"], "diff"),
        (RECORD_FORMAT_1, ["kind"], "fingerprint"),
        (RECORD_FORMAT_1, ["kind"], MISSING),
        (RECORD_FORMAT_1, ["format_version"], 2),
        (RECORD_FORMAT_1, ["findings"], MISSING),
        (RECORD_FORMAT_1, ["estimates", "latency_ms", "value"], None),
        (RECORD_FORMAT_1, ["runs", 0, "samples", "latency_ms", 0], "1.5"),
        (RECORD_FORMAT_1, ["stop", "reason"], "bored"),
        (LOCK, ["kind"], "lock"),
        (LOCK, ["format_version"], MISSING),
        (LOCK, ["entries", 0, "sha256"], MISSING),
        (LOCK, ["entries", 0, "queries"], []),
        (LOCK, ["entries", 0, "options", "threads"], 0),
        (FINGERPRINT, ["samples"], []),
        (FINGERPRINT, ["model", "kind"], "keras"),
    ],
)
def test_one_broken_value_is_refused(path, keys, value):
    broken = read(path)
    holder = reduce(getitem, keys[:-1], broken)
    if value is MISSING:
        del holder[keys[-1]]
    else:
        holder[keys[-1]] = value
    assert not validator(schema_of(path)).is_valid(broken)


@pytest.mark.parametrize("value", [{}, [], {"findings": []}, {"findings": [{"id": "bad-input"}]}])
def test_an_error_has_whole_findings(value):
    assert not validator("record").is_valid(value)
