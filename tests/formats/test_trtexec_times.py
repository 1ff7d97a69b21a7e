import json

import numpy as np
import pytest
from files import explained, ids, log, summary, trace

ONES = np.ones(1000)


@pytest.mark.parametrize("version", ["7.0", "7.2", "8.2", "10"])
def test_every_versions_fields_give_the_same_figures(tmp_path, version):
    (run,) = explained(tmp_path, t=trace(ONES, version)).runs
    assert (run.rows, run.warmup_queries, run.queries, run.warmup_assumed) == (1000, 200, 800, True)
    assert (run.h2d_ms.mean, run.latency_ms.mean) == pytest.approx((0.1, 1.15))
    assert run.total_host_walltime_s == pytest.approx(0.80015)
    assert run.enqueue_ms is None if version == "7.0" else run.enqueue_ms.mean == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("start", "count", "keywords", "warmup"),
    [
        (200, 1000, {}, 0),
        (0, 1000, {"warmup_ms": 0}, 0),
        (0, 1000, {"warmup_ms": 500}, 500),
        (0, 9, {}, 0),
    ],
)
def test_which_rows_are_warm_up(tmp_path, start, count, keywords, warmup):
    (run,) = explained(tmp_path, keywords, t=trace(ONES[:count], start=start)).runs
    assert (run.warmup_queries, run.warmup_assumed) == (warmup, False)


def test_timestamps_too_coarse_for_the_enqueue_give_only_its_mean(tmp_path, rng):
    text = trace(rng.uniform(1, 2, 1000), enqueue=0.03, start=20_000)
    (run,) = explained(tmp_path, t=text).runs
    assert (run.enqueue_ms.median, run.enqueue_ms.mean) == (None, pytest.approx(0.03, rel=0.2))


@pytest.mark.parametrize(
    "again",
    [
        lambda rows: json.dumps(rows, indent=2, sort_keys=True),
        lambda rows: json.dumps(rows, separators=(",", ":")),
        lambda rows: "".join(json.dumps(row) + "\n" for row in rows),
        lambda rows: "\n".join(", ".join(map(str, r)) for r in [rows[0], *map(dict.values, rows)]),
    ],
    ids=["pretty", "compact", "JSON lines", "tracer.py"],
)
def test_rows_saved_another_way(tmp_path, again):
    text = trace(np.linspace(1, 2, 3000), "8.2")
    record = explained(tmp_path, a=text, b=again(json.loads(text)))
    first, second = record.runs
    assert first.samples == second.samples
    assert "truncated" not in ids(record)


def test_appended_runs_even_after_one_that_was_cut(tmp_path):
    text = trace(ONES[:5])[:-30] + trace(2 * ONES[:7], "7.2") + "[\n]\n" + trace(3 * ONES[:2])
    record = explained(tmp_path, t=text)
    assert [(run.rows, run.compute_ms.mean) for run in record.runs] == [(4, 1), (7, 2), (2, 3)]
    assert [f.source[-2:] for f in record.findings if f.id == "truncated"] == ["#1"]


def test_a_row_that_is_not_a_number_is_left_out_aloud(tmp_path):
    text = trace(ONES[:9]).replace('"computeMs" : 1,', '"computeMs" : -nan,', 2)
    record = explained(tmp_path, t=text)
    assert (record.runs[0].rows, "rows-skipped" in ids(record)) == (7, True)


@pytest.mark.parametrize("batch", [1, 4])
def test_a_log_is_joined_to_its_own_times_and_tells_their_warm_up(tmp_path, rng, batch):
    ours, other = rng.uniform(1, 1.1, (2, 900))
    text = log(f"Batch: {batch}", summary(ours[500:], warmup=500, batch=batch))
    joined, alone = explained(tmp_path, log=text, other=trace(other), ours=trace(ours)).runs
    assert joined.source.endswith("ours")
    assert (joined.rows, joined.warmup_rows, joined.queries) == (900, 500, 400 * batch)
    assert joined.throughput_qps == pytest.approx(joined.printed.throughput_qps, rel=2e-4)
    assert alone.printed is None
