"""Latencies as people save them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from files import explained, ids

import steadyrt as api
from steadyrt import InputError

TIMES = [1.25, 12.5, 0.75, 1.5, 1250.5, 2.0]


def lines(pattern, heading=None, scale=1, comma=False):
    values = (f"{time * scale:.10g}" for time in TIMES)
    rows = [
        pattern.format(i=i, t=t.replace(".", ",") if comma else t) for i, t in enumerate(values)
    ]
    return "\n".join(filter(None, [heading, *rows])) + "\n"


FORMS = {
    "one a line": lines("{t}"),
    "decimal commas": lines("{t}", comma=True),
    "a heading with a comma": lines("{t}", "Latency, ms", comma=True),
    "a heading with spaces": lines("{t}", "inference time (ms)"),
    "CSV": lines("{i},{t}", "i,latency_ms"),
    "CSV without a heading": lines("{i},{t}"),
    "pandas": lines("{i},{t},30", ",latency_ms,fps"),
    "quoted commas": lines('"{i}","{t}"', '"query","latency (ms)"', comma=True),
    "semicolons": lines("{i};{t};", "sep=;\nNr;Latenz [ms];", comma=True),
    "tabs": lines("{t}\t{i}", "latencyMs\tstep"),
    "spaces": lines("  {i}   {t}", "iter  latency (ms)", comma=True),
    "Markdown": lines("| {i} | {t} |", "| n | time (ms) |\n|---|---|"),
    "seconds": lines("{i},{t}", "i,elapsed_s", 1e-3),
    "microseconds": lines("{t}", "Latency (µs)", 1e3),
    "whole microseconds after a count": lines("{i},{t}", "i,latency_us", 1e3),
    "a row of units": lines("{i},{t}", "query,latency\n,us", 1e3),
    "a unit in the title": lines("{t}", "Measured in microseconds\nlatency", 1e3),
    "units in the cells": lines("{t} us", scale=1e3),
    "print statements": lines("Query {i} took {t} ms"),
    "titles and totals": lines("{i},{t}", "ResNet-50, v2\nBatch,8\n\ni,latency_ms")
    + "\nMean,211\n",
    "comments": lines("{t}", "# made on 2025-03-01\n# latency_ms") + "# done\n",
    "a timestamp named time": lines("170000000{i}.5,{t}", "time,value"),
    "a list": str(TIMES),
    "thousands": lines("{i};{t}", "i;ms", comma=True).replace("1250,", "1.250,"),
    "thousands with spaces": lines("{t}", "ms").replace("1250.", "1\N{NO-BREAK SPACE}250."),
}
NO_UNIT = {
    "one a line",
    "decimal commas",
    "CSV without a heading",
    "a timestamp named time",
    "a list",
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_times(tmp_path, form):
    record = explained(tmp_path, {"unit": "ms"} if form in NO_UNIT else {}, table=FORMS[form])
    np.testing.assert_allclose(record.runs[0].samples.latency_ms, TIMES)
    assert record.runs[0].throughput_qps is None
    assert "rows-skipped" not in ids(record)


def test_a_missing_unit_is_asked_for(tmp_path):
    with pytest.raises(InputError, match="Pass --unit"):
        explained(tmp_path, t=lines("{t}"))
    record = explained(tmp_path, {"unit": "s"}, t=lines("{t}"))
    assert record.runs[0].latency_ms.min == 750


def test_three_digits_after_a_comma_are_called_ambiguous(tmp_path):
    text = "latency_ms\n1,250\n1,500\n1,250\n"
    with pytest.raises(InputError, match=r"1,250 could have .* Pass --decimal"):
        explained(tmp_path, t=text)
    assert explained(tmp_path, {"decimal": "comma"}, t=text).runs[0].latency_ms.min == 1.25
    record = explained(tmp_path, {"decimal": "point"}, t=text)
    assert (record.runs[0].latency_ms.min, ids(record)) == (1250, set())


def test_rows_without_a_time_are_counted(tmp_path):
    record = explained(tmp_path, t=lines("{i},{t}", "i,ms") + "6,nan\n7,-1\n8,\n")
    assert record.runs[0].rows == 6
    assert record.findings[0].message.startswith("3 rows were left out")


@pytest.mark.parametrize("cell", ["nan", "n/a", "", "#DIV/0!", "about 2"])
def test_a_bad_first_row_is_not_taken_for_the_heading(tmp_path, cell):
    record = explained(tmp_path, t=lines("{i},{t},8", f"i,latency_us,batch\n0,{cell},8", 1e3))
    np.testing.assert_allclose(record.runs[0].samples.latency_ms, TIMES)
    assert ids(record) == {"rows-skipped"}


def test_start_times_give_a_throughput_and_a_compute_column_is_kept(tmp_path):
    rows = "".join(f"{i * 0.004},1.5,2\n" for i in range(500))
    (run,) = explained(tmp_path, t=f"start_s,compute_ms,latency_ms\n{rows}").runs
    assert (run.compute_ms.mean, run.latency_ms.mean) == (1.5, 2)
    assert run.throughput_qps == pytest.approx(250, rel=0.01)


def test_rows_of_different_models_are_not_pooled(tmp_path):
    runs = explained(tmp_path, t="model,latency_ms\n" + "a,1.5\nb,2.5\n" * 4).runs
    assert [(run.source[-9:], run.latency_ms.mean) for run in runs] == [
        ("(model a)", 1.5),
        ("(model b)", 2.5),
    ]


def test_a_choice_of_columns_is_left_to_the_user(tmp_path):
    text = lines("{t},7.5", "fp16_ms,fp32_ms")
    with pytest.raises(InputError, match=r"fp16_ms, fp32_ms\. Choose one with --column"):
        explained(tmp_path, t=text)
    for column in ("fp32_ms", 2):
        assert explained(tmp_path, {"column": column}, t=text).runs[0].latency_ms.mean == 7.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ms\n1.25\n1,5\n2.75\n", "both a decimal point"),
        (lines("{t}", "latency_ms") + lines("{t}", "latency_us"), "second table"),
        (lines("{i},{t}", "step,loss"), "has no timings"),
        (lines("{t}", "frames per second"), "has no timings"),
        (lines("Chapter {i} has {t} pages"), "found no timings"),
        (lines("{i},", "query,latency_ms"), "too few numbers"),
        ("Engine ready for inference\n" + "x 1 2 3\nshape is 4\nok 7 8 9\n" * 3, "no timings"),
        ("torch took 1.5 ms\nTensorRT took 0.5 ms\n", "no timings"),
        (lines("{i},{t},3.5,4.5", "a,b,c,d"), "a, b, c, d. Choose one with --column"),
        ("ms\n0\n0\n0\n", "no query with a time above zero"),
    ],
)
def test_what_is_not_a_list_of_latencies_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        explained(tmp_path, t=text)


def test_our_own_csv_gives_the_timed_queries_of_each_run_back(tmp_path):
    saved = Path(__file__).parents[1] / "recordings" / "h100" / "compare-format-1.json.gz"
    copy = shutil.copy(saved, tmp_path)
    api.report([saved, copy], csv=tmp_path / "q.csv")
    sides = api.load(saved).sides
    runs = [run.measured for side in sides for build in side.builds for run in build.runs] * 2
    found = api.explain(tmp_path / "q.csv", column="latency_ms")
    assert sorted(run.latency_ms.mean for run in found.runs) == pytest.approx(
        sorted(run.latency_ms.mean for run in runs)
    )
    assert "rows-untimed" in ids(found)
