"""`lock --tune`, on a stand-in TensorRT that misranks its tactics, and on the real Inductor."""

import json
import re
import signal
import time
from pathlib import Path

import pytest
from command import QUICK, as_json, finding_ids, started, steadyrt
from tactic_tables import layer, tensorrt

TUNE = ("--tune", "--metric", "compute", "--run-time", "0.02", "--runs", 2)
ARCHITECTURES = Path(__file__).parents[1] / "torch_architectures.py"


REPEATED = (0.10, 0.10), (0.11, 0.08), (0.12, 0.12)
MISRANKED = [
    layer("stem", "7x7", (0.3, 0.3), (0.31, 0.31), (0.32, 0.1, ("format", 8))),
    layer("block1", "3x3", *REPEATED),
    layer("block2", "3x3", *REPEATED),
    layer(
        "head",
        "1x1",
        (0.5, 0.5),
        (0.51, 0.2, ("error", 1)),
        (0.52, 0.45),
        (0.53, 0.1, ("fails", 1)),
    ),
]


def changes(record):
    tuning = record["tuning"]
    sites = ((tuning["sites"][one["site"]], one) for one in tuning["changes"])
    return {
        site["name"]: (
            int(site["choices"][one["choice"]]["name"], 16),
            one["gain_percent"]["value"],
        )
        for site, one in sites
    }


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    arguments, env = tensorrt(folder := tmp_path_factory.mktemp("tuned"), MISRANKED)
    saved = folder / "search.json"
    text = steadyrt("lock", *arguments, *TUNE, "--builds", 1, "-o", saved, env=env).stdout
    return arguments, env, json.loads(saved.read_text()), " ".join(text.split())


def test_it_finds_the_tactics_that_are_fastest_in_the_model_and_accurate(tuned):
    record = tuned[2]
    assert changes(record) == {
        "head": (3, pytest.approx(5, abs=0.3)),
        "block1": (2, pytest.approx(4, abs=0.3)),
    }
    assert record["tuning"]["gain_percent"]["value"] == pytest.approx(9, abs=0.1)
    assert record["time_ms"]["value"] == pytest.approx(0.91, rel=0.01)
    assert record["tuning"]["converged"]
    failures = " ".join(one["failure"] or "" for one in record["tuning"]["trials"])
    assert "more than rounding" in failures
    assert "cannot build" in failures


def test_equal_layers_are_one_site_and_no_choice_changes_a_format(tuned):
    sites = tuned[2]["tuning"]["sites"]
    found = [(site["name"], site["layers"], len(site["choices"])) for site in sites]
    assert found == [("stem", 1, 2), ("block1", 2, 3), ("head", 1, 4)]


def test_the_text_and_the_page_say_where_the_time_went(tuned, tmp_path):
    arguments, _, _, text = tuned
    assert "It takes 9.0% less time than the best free build" in text
    assert re.search(r"block1 \(2 layers\) 4.0 ± \S+ 0x0{15}1 -> 0x0{15}2 ", text)
    steadyrt("report", arguments[2].with_name("search.json"), "--html", tmp_path / "page.html")
    assert "block1 (2 layers)" in (tmp_path / "page.html").read_text()


def test_a_tuned_lock_is_an_ordinary_lock(tuned):
    arguments, env, *_ = tuned
    rebuild = as_json("build", *arguments, env=env)
    assert (rebuild["same_tactics"], rebuild["same_bits"], rebuild["misses"]) == (True, True, [])
    bench = as_json("bench", *arguments, *QUICK, env=env)
    assert bench["estimates"]["compute_ms"]["value"] == pytest.approx(0.91, rel=0.01)


@pytest.mark.parametrize("version", ["8.6.1", "10.3.0"])
def test_it_starts_from_an_existing_lock_with_that_locks_options(tmp_path, version):
    arguments, env = tensorrt(tmp_path, MISRANKED[1:3], version)
    plain = as_json("lock", *arguments, "--builds", 1, "--no-tf32", *QUICK, env=env)
    record = as_json("lock", *arguments, *TUNE, env=env)
    assert "not-tuned" in finding_ids(plain) - finding_ids(record)
    assert [(c["from_lock"], c["is_tuned"]) for c in record["candidates"]] == [(1, 0), (0, 1)]
    assert (record["options"]["no_tf32"], record["winner"]) == (True, 2)
    assert record["tuning"]["gain_percent"]["value"] == pytest.approx(20, abs=0.1)


def test_a_lock_by_the_editable_cache_is_built_again_with_a_selector(tmp_path):
    arguments, env = tensorrt(tmp_path, MISRANKED[1:3], "10.16.0")
    assert "not-tuned" not in finding_ids(
        as_json("lock", *arguments, "--builds", 1, *QUICK, env=env)
    )
    record = as_json("lock", *arguments, *TUNE, "--builds", 1, env=env)
    assert [one["from_lock"] for one in record["candidates"]] == [False, False]
    assert "selector" in as_json("build", *arguments, env=env)["means"]


@pytest.mark.parametrize(
    ("count", "has_graph"),
    [(2, True), (301, True), (2, False)],
    ids=["cut", "too large to cut", "not capturable"],
)
def test_the_trials_are_profiled_with_and_without_a_cuda_graph(tmp_path, count, has_graph):
    tactics = [(alone, ms * 2 / count) for alone, ms in REPEATED]
    arguments, env = tensorrt(tmp_path, [layer(f"b{n}", "3x3", *tactics) for n in range(count)])
    env |= {} if has_graph else {"STANDIN_NOT_CAPTURABLE": "1"}
    record = as_json("lock", *arguments, *TUNE, "--builds", 1, "--cuda-graph", env=env)
    assert (record["build"]["loop"]["cuda_graph"], record["tuning"]["failure"]) == (has_graph, None)
    assert record["tuning"]["trials"][0]["shares"] == [pytest.approx(1, abs=0.01)]


def test_a_tactic_that_is_not_offered_again_costs_no_trial(tmp_path):
    sometimes = layer("fc", "gemm", (1, 1), (1.1, 0.5, ("iterations", 8)))
    arguments, env = tensorrt(tmp_path, [*MISRANKED[1:3], sometimes])
    record = as_json("lock", *arguments, *TUNE, "--builds", 1, env=env)
    trials = record["tuning"]["trials"]
    assert {"1": 1} in [one["refused"] for one in trials]
    assert all(one["ratio"] and one["choices"][1] == 0 for one in trials)
    assert (list(changes(record)), record["tuning"]["converged"]) == (["block1"], True)


def test_without_a_gain_the_lock_stays_as_it_was(tmp_path):
    arguments, env = tensorrt(tmp_path, [layer("only", "3x3", (1, 1), (1.1, 1.1))])
    steadyrt("lock", *arguments, "--builds", 1, *QUICK, env=env)
    before = arguments[2].read_bytes()
    text = " ".join(steadyrt("lock", *arguments, *TUNE, env=env).stdout.split())
    assert "Tuning gained nothing" in text
    assert "The lock is unchanged" in text
    assert arguments[2].read_bytes() == before


def test_a_model_without_choices_gets_the_free_build(tmp_path):
    arguments, env = tensorrt(tmp_path, [layer("only", "3x3", (1, 1))])
    text = steadyrt("lock", *arguments, *TUNE, "--builds", 1, env=env).stdout
    assert "Nothing can be tuned" in text
    assert as_json("build", *arguments, env=env)["verified"]


def test_the_locks_accuracy_limit_applies_unless_another_is_given(tmp_path):
    arguments, env = tensorrt(tmp_path, [layer("a", "", (1, 1, ("error", 0.1)), (2, 0.5))])
    steadyrt("lock", *arguments, "--builds", 1, "--atol", 0.2, *QUICK, env=env)
    error = steadyrt("lock", *arguments, *TUNE, "--atol", 0.01, env=env, status=2).stderr
    assert "does not pass this accuracy check" in " ".join(error.split())
    assert as_json("lock", *arguments, *TUNE, env=env)["winner"] == 2


@pytest.mark.parametrize(
    ("version", "flags", "cause"),
    [
        ("11.0.0", ["--tune"], "has no algorithm selector"),
        ("10.3.0", ["--tune", "--no-selector"], "--no-selector turns off"),
        ("10.3.0", ["--tune", "--backend", "onnxruntime"], "only --backend tensorrt"),
        ("10.3.0", ["--tune-time", 5], "--tune was not given"),
    ],
)
def test_what_cannot_be_tuned_is_refused_before_any_build(tmp_path, version, flags, cause):
    arguments, env = tensorrt(tmp_path, MISRANKED, version)
    assert cause in " ".join(steadyrt("lock", *arguments, *flags, env=env, status=2).stderr.split())
    assert not list(tmp_path.glob("m.lock*"))


@pytest.mark.slow
def test_a_fleet_tunes_and_updates_a_lock(tmp_path):
    arguments, env = tensorrt(tmp_path, MISRANKED[1:3])
    record = as_json("lock", *arguments, *TUNE, "--builds", 1, "--devices", 0, env=env)
    assert changes(record) == {"block1": (2, pytest.approx(20, abs=1))}
    record = as_json("lock", *arguments, "--update", *QUICK, "--devices", 0, env=env)
    assert (record["update"]["kept"], record["update"]["changed_layers"]) == (2, [])


@pytest.mark.slow
def test_ctrl_c_keeps_the_trials_and_the_same_command_continues(tmp_path):
    many = [layer(f"conv{n}", str(n), (1, 1), (1.1, 0.9), (1.2, 1.1), (1.3, 1)) for n in range(3)]
    arguments, env = tensorrt(tmp_path, many)
    command = ("lock", *arguments, *TUNE, "--builds", 1, "--margin", "0.0001%")
    progress, process = tmp_path / "m.lock.search", started(*command, env=env)

    def trials():
        saved = json.loads(progress.read_text()) if progress.exists() else {}
        return (saved.get("tuning") or {}).get("trials", [])

    while len(trials()) < 6:
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert "The best choices so far save" in " ".join(process.communicate()[1].split())
    kept = trials()
    record = as_json(*command, "--tune-time", 1, env=env)
    assert record["tuning"]["trials"] == kept
    assert record["tuning"]["gain_percent"]["value"] == pytest.approx(10, abs=0.1)
    assert not progress.exists()


@pytest.mark.slow
def test_inductor_is_tuned_in_one_process_and_compared_with_eager(tmp_path):
    pytest.importorskip("torch")
    arguments = (
        f"{ARCHITECTURES.with_name('torch_factories.py')}:products",
        "--lock",
        tmp_path / "l",
    )
    error = steadyrt("lock", *arguments, "--tune", "--provider", "cpu", status=2).stderr
    assert "--compile max-autotune" in " ".join(error.split())
    options = ("--compile", "max-autotune", "--provider", "cpu", "--threads", 1, "--builds", 1)
    record = as_json("lock", *arguments, *options, "--tune", "--margin", "20%", *QUICK)
    tuning = record["tuning"]
    assert "tuning-failed" not in finding_ids(record)
    assert {choice["name"][:3] for choice in tuning["sites"][0]["choices"]} == {"ATe", "cpp"}
    assert {one["choices"][0] for one in tuning["trials"] if one["ratio"]} == {0, 1}
    assert tuning["eager_gain_percent"]
    assert as_json("build", *arguments)["timed"] == 0
