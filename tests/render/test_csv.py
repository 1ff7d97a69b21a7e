import csv

import numpy as np
import pytest
from files import H100, RECORD_FORMAT_1, explained, write_runs
from reported import ODD_NAMES, bench_of, fleet_variance

import steadyrt
from steadyrt.render.text import printable


@pytest.fixture
def rows_of(tmp_path):
    def read(records):
        steadyrt.report(records, csv=tmp_path / "out.csv")
        with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    return read


def times(rows, column="latency_ms", **labels):
    return [float(row[column]) for row in rows if labels.items() <= row.items()]


def test_every_sample_comes_back_exactly(rows_of):
    rows = rows_of(RECORD_FORMAT_1)
    for run in steadyrt.load(RECORD_FORMAT_1).runs:
        for name, column in run.samples.columns().items():
            assert times(rows, name, run=run.source, device="NVIDIA H200") == column.tolist()


def test_the_timed_rows_give_the_records_means(rows_of):
    rows = rows_of(H100 / "compare-format-1.json.gz")
    assert {row["phase"] for row in rows} == {"warmup", "timed", "lead-in"}
    for side in steadyrt.load(H100 / "compare-format-1.json.gz").sides:
        for run in side.builds[0].runs:
            timed = times(rows, side=side.label, run=run.source, phase="timed")
            assert np.mean(timed) == pytest.approx(run.mean_ms, rel=1e-6)


def test_the_warm_up_that_variance_found_in_a_file_is_marked(rows_of, rng, tmp_path):
    for build in "ab":
        (folder := tmp_path / "builds" / build).mkdir(parents=True)
        series = np.r_[np.full(100, 2.0), np.full(900, 1.0)] * rng.normal(1, 0.01, 1000)
        np.savetxt(folder / "run.csv", series, header="latency_ms", comments="")
    rows = rows_of(steadyrt.variance(from_=tmp_path / "builds"))
    assert len(times(rows, build="a", phase="warmup")) == pytest.approx(100, abs=10)
    assert max(times(rows, phase="timed")) < 1.1


def test_queries_after_pauses_are_told_apart(rows_of):
    rows = rows_of(H100 / "warmup-format-1.json.gz")
    pause = steadyrt.load(H100 / "warmup-format-1.json.gz").idle[-1]
    found = times(rows, run="pause of 1000 ms, pass 1", phase="idle")
    assert found == pause.samples[0].latency_ms.tolist()


def test_rows_name_their_device(rows_of, rng):
    rows = rows_of(fleet_variance(rng, slow=50.0, fast=2.0))
    assert np.mean(times(rows, device="slow")) == pytest.approx(50, rel=0.05)
    assert np.mean(times(rows, device="fast")) == pytest.approx(2, rel=0.05)


def test_what_a_record_did_not_measure_is_empty(rows_of, rng, tmp_path):
    rows = rows_of([steadyrt.explain(write_runs(tmp_path / "runs", rng, [1.0])), RECORD_FORMAT_1])
    assert (rows[0]["record"], rows[0]["start_ms"], rows[0]["compute_ms"]) == ("record 1", "", "")
    assert float(rows[-1]["compute_ms"]) > 0


def test_no_name_is_a_formula(rows_of):
    formulas = ["=1+cmd|x", "+1", "-1", "@SUM(A1)", " =1", "\t=1"]
    names = [*formulas, *(name for name in ODD_NAMES if name[0] not in "=@-"), 'a,"b";=1']
    record = bench_of(*[[1.0]] * len(names))
    for run, name in zip(record.runs, names, strict=True):
        run.source = name
    expected = ["'" * (name in formulas) + printable(name) for name in names]
    assert [row["run"] for row in rows_of(record)] == expected


def test_a_record_with_no_queries_is_refused_and_nothing_is_written(tmp_path):
    record = explained(tmp_path, profile='[{"count": 1}, {"name": "a", "averageMs": 1}]')
    with pytest.raises(steadyrt.InputError, match="no queries"):
        steadyrt.report(record, csv=tmp_path / "a.csv", markdown=tmp_path / "a.md")
    assert not list(tmp_path.glob("a.*"))
