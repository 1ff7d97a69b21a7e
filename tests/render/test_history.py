"""The main figures, for Bencher and as a summary."""

import csv
import json
import math
import re

import pytest
from files import H100, H200, RECORD_FORMAT_1
from msgspec import structs
from reported import RECORDINGS, fleet_variance, grid_search

import steadyrt
from steadyrt.records.figures import Estimate

COMPARISON = H100 / "compare-format-1.json.gz"


@pytest.fixture
def bencher(tmp_path):
    def written(*records):
        steadyrt.report(records, bencher=tmp_path / "b.json")
        return json.loads((tmp_path / "b.json").read_text())

    return written


@pytest.fixture
def summary(tmp_path):
    def rows(*records):
        steadyrt.report(records, summary_csv=tmp_path / "s.csv")
        return list(csv.DictReader((tmp_path / "s.csv").read_text("utf-8").splitlines()))

    return rows


def bench(name="model.onnx", **options):
    record = steadyrt.load(RECORD_FORMAT_1)
    record.model = structs.replace(record.model, name=name)
    record.options = structs.replace(record.options, **options)
    return record


def test_figures_have_benchers_units_and_unknown_ones_are_left_out(bencher, summary):
    record = bench()
    record.estimates = type(record.estimates)(
        covers="build",
        latency_ms=Estimate(2.0, 1.5, 2.5),
        throughput_qps=Estimate(500.0, 400.0, math.inf),
        latency_p99_ms=Estimate(3.0),
        compute_ms=Estimate(math.nan),
    )
    assert bencher(record) == {
        "bench model.onnx --shapes input:8x3x224x224 (TensorRT-RTX, NVIDIA H200)": {
            "latency": {"value": 2e6, "lower_value": 1.5e6, "upper_value": 2.5e6},
            "p99-ms": {"value": 3},
            "throughput": {"value": 500, "lower_value": 400},
        }
    }
    (row,) = summary(record)
    assert [row[f"latency_ms{end}"] for end in ("", "_low", "_high")] == ["2.0", "1.5", "2.5"]
    assert row["p99_ms_low"] == row["p50_ms"] == row["compute_ms"] == ""
    assert (row["date"], row["device"]) == (record.created, "NVIDIA H200")


def test_every_recording_gets_a_row_and_valid_measures(bencher, summary, tmp_path):
    assert len(summary(*RECORDINGS)) == len(RECORDINGS)
    for measures in bencher(*RECORDINGS).values():
        for slug, one in measures.items():
            assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", slug)
            assert 0 < one.get("lower_value", 1e-9) <= one["value"] <= one.get("upper_value", 1e12)
    report = steadyrt.report([COMPARISON, H100 / "doctor-format-1.json.gz"], bencher=tmp_path / "b")
    assert "doctor-format-1.json.gz has no figures" in " ".join(steadyrt.to_text(report).split())


def test_a_new_commit_keeps_the_name(bencher):
    old, new = bench("/tmp/job1/model.onnx"), bench("/tmp/job2/model.onnx")
    new.model, new.build.library_version = structs.replace(new.model, sha256="0"), "99"
    assert bencher(old).keys() == bencher(new).keys()
    with pytest.raises(steadyrt.InputError, match="record 1 and record 2 would have the same name"):
        bencher(old, new)


def test_another_winner_keeps_the_name(bencher, summary):
    old, new = grid_search("", "--threads 1", threads=1), grid_search("", "--threads 1", winner=1)
    old.build.lock, new.build.lock = "candidate 2", "candidate 1"
    assert bencher(old).keys() == bencher(new).keys()
    assert [row["verdict"] for row in summary(old, new)] == ["locked 1 thread", "locked 2 threads"]


def test_other_models_options_and_workloads_get_other_names(bencher):
    at_a_rate, with_inputs, long = bench(), bench(), "é" * 600
    at_a_rate.build.loop = structs.replace(at_a_rate.build.loop, rate_qps=10, arrivals="fixed")
    first = with_inputs.build.inputs[0]
    with_inputs.build.inputs = [structs.replace(first, source="long.npy", values_sha256="0")]
    names = "model.onnx", "a/model.onnx", "b/model.onnx", f"{long}1", f"{long}2"
    found = bencher(*map(bench, names), bench(fp16=True), with_inputs, at_a_rate)
    assert len(found) == 8
    assert max(len(name.encode()) for name in found) <= 1024
    assert "throughput" not in [*found.values()][-1]


def test_a_comparison_gives_its_second_side_and_only_a_valid_ratio(bencher, summary):
    record = steadyrt.load(COMPARISON)
    (measures,) = bencher(record).values()
    assert measures["latency"]["value"] == record.sides[1].time_ms.value * 1e6
    assert measures["ratio"]["upper_value"] == record.ratio.high
    assert summary(record)[0]["verdict"] == "faster"
    record.contrasts[0].comparable = False
    (row,) = summary(record)
    assert (row["verdict"], row["ratio"]) == ("not comparable", "")


def test_a_time_keeps_the_meaning_of_its_metric(bencher):
    record = steadyrt.load(H200 / "lock-format-1.json.gz")
    assert [list(measures) for measures in bencher(record).values()] == [["compute-ms"]]
    record.metric, record.time_ms = "throughput", Estimate(2.0, 1.0, 4.0)
    rate = {"value": 500, "lower_value": 250, "upper_value": 1000}
    assert list(bencher(record).values()) == [{"throughput": rate}]


def test_kinds_of_device_are_never_averaged(summary, rng):
    record = fleet_variance(rng, slow=50.0, fast=2.0)
    times = sorted(float(row["latency_ms"]) for row in summary(record))
    assert times == pytest.approx([2, 50], rel=0.05)


def test_a_spreadsheet_runs_no_name(summary):
    assert summary(bench('=1+"x",\n'))[0]["model"] == '\'=1+"x",\\n'


@pytest.mark.parametrize("form", ["bencher", "summary_csv"])
def test_the_figures_are_not_read_back_as_queries(tmp_path, form):
    records = [bench(f"{number}.onnx") for number in range(12)]
    steadyrt.report(records, **{form: tmp_path / "figures"})
    with pytest.raises(steadyrt.InputError):
        steadyrt.explain(tmp_path / "figures")
