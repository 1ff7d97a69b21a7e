"""Published files of trtexec, tegrastats and Polygraphy give the values that they state."""

import gzip
import json

import numpy as np
import pytest
from files import ids, message

from steadyrt import diff, explain


@pytest.fixture
def corpus(public_data):
    return public_data / "corpus"


def expected(corpus, folder):
    entries = json.loads((corpus / "EXPECTED.json").read_text())
    found = [(corpus / name, entry) for name, entry in entries.items() if name.startswith(folder)]
    assert found
    return found


def test_logs(corpus):
    for path, entry in expected(corpus, "trtexec-log/"):
        for run, stated in zip(explain(path).runs, entry["runs"], strict=True):
            assert (run.status, run.setup.device) == (stated["status"], stated["device"])
            major, minor, patch = map(int, (run.setup.version or "0.0.0").split("."))
            banner = f"{major}{minor:0{2 if major >= 10 else 1}}{patch:02}" if major else None
            assert banner == stated["version_banner"]
            assert stated["version_line"] in (None, banner, run.setup.version)
            assert run.throughput_qps == stated.get("throughput_qps")
            if stated["summary_format"] == "averages-only":
                assert run.averages.compute_ms == stated["average_ms"]
                continue
            assert run.queries == stated.get("query_count")
            for ours, name in ((run.latency_ms, "latency_ms"), (run.compute_ms, "gpu_compute_ms")):
                assert (ours is None) == (name not in stated)
                assert all(getattr(ours, key) == v for key, v in stated.get(name, {}).items())


def test_tegrastats(corpus):
    for path, entry in expected(corpus, "tegrastats/"):
        (log,) = explain(path).telemetry
        assert (log.samples, log.samples_with_gpu_mhz) == (
            entry["samples"],
            entry["samples_with_gpu_mhz"],
        )
        clocks = [log.gpu_mhz.min, log.gpu_mhz.max]
        assert clocks == [entry["gpu_mhz_min"], entry["gpu_mhz_max"]]
        assert list(log.all_clocks_mhz) == entry.get("gpu_mhz_all_clocks", clocks)


def test_profiles(corpus):
    for path, entry in expected(corpus, "trtexec-profile/"):
        ((profile,), (stated,)) = explain(path).profiles, entry["runs"]
        names = [layer.name for layer in profile.layers]
        assert profile.iterations == stated["iterations"]
        assert (len(names), len(set(names))) == (stated["layer_count"], stated["distinct_names"])
        top = max(profile.layers, key=lambda layer: layer.total_ms)
        keys = ("name", "timeMs", "averageMs", "medianMs", "percentage")
        found = (top.name, top.total_ms, top.average_ms, top.median_ms, top.percent)
        assert found == tuple(map(stated["top_layer"].get, keys))


def test_times_and_the_summaries_printed_for_them(corpus):
    for path, entry in expected(corpus, "trtexec-times/"):
        ((run,), (stated,)) = explain(path).runs, entry["runs"]
        assert run.rows == stated["rows"]
        assert run.samples.compute_ms.mean() == pytest.approx(stated["mean_computeMs"], rel=1e-6)
        assert run.samples.latency_ms.mean() == pytest.approx(stated["mean_latencyMs"], rel=1e-6)
        if not (same := stated.get("same_run_summary")):
            continue
        assert (run.queries, run.warmup_queries) == (same["timed_rows"], same["warmup_rows"])
        assert run.compute_ms.mean == pytest.approx(same["mean_computeMs_timed_rows"], rel=1e-6)
        (joined,) = explain([corpus / same["file"], path]).runs
        assert joined.printed.compute_ms.mean == same["printed_gpu_mean_ms"]
        for ours, printed in every_figure(run, joined.printed):
            assert ours == pytest.approx(printed, rel=2e-4)


def every_figure(run, printed):
    for name in ("throughput_qps", "total_host_walltime_s", "total_compute_s"):
        yield getattr(run, name), getattr(printed, name)
    for metric in ("latency_ms", "compute_ms", "h2d_ms", "d2h_ms"):
        for name in ("min", "max", "mean", "median", "p90", "p95", "p99"):
            if (value := getattr(getattr(printed, metric), name)) is not None:
                yield getattr(getattr(run, metric), name), value


def test_the_whole_folder_is_read(corpus):
    record = explain(corpus)
    assert len(record.telemetry) == 7
    assert "pmon" in message(record, "unreadable-file")
    assert "truncated" not in ids(record)


def tactics(path):
    layers = json.loads(path.read_text())["Layers"]
    return {layer["Name"]: (layer.get("TacticValue"), layer.get("TacticName")) for layer in layers}


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("trt10-rtx3060l-alexnet-a", "trt10-rtx3060l-alexnet-b"),
        ("trt10.16-rtx6000ada-mnist-a", "trt10.16-rtx6000ada-mnist-b"),
        ("trt10.16-rtx6000ada-mnist-a", "trt10.16-h100-mnist"),
        ("trex-mobilenet-qat-2022", "trex-mobilenet-qat-later"),
    ],
)
def test_pairs_of_layer_files(corpus, a, b):
    paths = [corpus / "trtexec-layers" / f"{name}.json" for name in (a, b)]
    ours, theirs = map(tactics, paths)
    record = diff(*paths)
    differing = {name for name in ours | theirs if ours.get(name) != theirs.get(name)}
    changed = {change.layer for change in record.changed}
    assert record.identical is False
    # Among mobilenet's layers, some keep their tactic's number and change type or format.
    assert differing <= changed if "mobilenet" in a else differing == changed


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("trt8.4-gtx1070-fp32-verbose-a", "trt8.4-gtx1070-fp32-verbose-b"),
        ("trt10.16-rtx6000ada-mnist-build-a", "trt10.16-rtx6000ada-mnist-build-b"),
    ],
)
def test_pairs_of_verbose_logs(corpus, a, b):
    def listed(path):
        lines = gzip.decompress(path.read_bytes()).decode().split("\n")
        cells = (line.partition("): ")[2].split(", ") for line in lines if line[:6] == "Layer(")
        return {(name, tactic) for name, tactic, *_ in cells}

    paths = [corpus / "trtexec-log" / f"{name}.log.gz" for name in (a, b)]
    record = diff(*paths)
    assert {c.layer for c in record.changed} == {n for n, _ in listed(paths[0]) ^ listed(paths[1])}
    margins = [c.a.runner_up for c in record.changed if c.a and c.a.runner_up is not None]
    assert 0 <= np.min(margins) < 0.02


def test_the_pair_of_replays_differs_in_one_format(corpus):
    paths = (corpus / "other" / f"polygraphy-tactics-{name}.json" for name in ("run", "convert"))
    assert [change.kinds for change in diff(*paths).changed] == [["format"]]


def test_the_pair_of_timing_caches_cannot_be_told_apart(corpus):
    record = diff(*(corpus / "timing-cache").iterdir())
    assert record.identical is None
    assert "timing cache" in message(record, "cannot-tell")
