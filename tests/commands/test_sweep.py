"""`sweep` on real models in ONNX Runtime, and on the stand-ins of TensorRT and of a fleet."""

import csv
import json
import shlex

import models
import numpy as np
import pytest
from command import as_json, environment, finding_ids, steadyrt
from files import ids
from gpus import TENSORRT, users_of, with_gpus
from loopback import Cluster, disturbed

import steadyrt as api
from steadyrt.errors import RunError
from steadyrt.runner.built_model import BuiltModel

SCORES = "(float[batch, length, 16] x) => (float[batch, length, 8] y) { y = MatMul(x, w) }"
QUICK = {"run_time": 0.02, "max_time": 0.5, "threads": 1}
FLAGS = ("--run-time", 0.02, "--max-time", 0.5)
SHAPED = ("--shapes", "length:2", "--threads", 1, *FLAGS)


@pytest.fixture
def model(tmp_path, monkeypatch):
    """Writes a model whose weights are `noise` away from those of the others."""
    monkeypatch.chdir(tmp_path)

    def write(name, noise=0.0):
        weights, error = np.random.default_rng(0).normal(size=(2, 16, 8)).astype(np.float32)
        return models.write_model(f"{name}.onnx", SCORES, w=weights + np.float32(noise) * error)

    return write


def verdicts(record):
    return {one.name: (one.feasible, one.decided_by) for one in record.configs}


def test_the_best_is_accurate_and_its_lock_command_works(model, tmp_path):
    sides = model("exact"), model("broken", 3)
    grid = {"batch": [1, 64], "length": [2]}
    record = api.sweep(*sides, grid=grid, max_p99=1000, min_cosine=0.9, output="s.json", **QUICK)
    best = record.named(record.best)
    assert (best.model, best.options["batch"], best.feasible) == ("exact.onnx", 64, True)
    assert [one.decided_by for one in record.configs[2:]] == ["accuracy"] * 2
    assert best.items_per_s.value == pytest.approx(
        64 * np.mean([run.throughput_qps for run in best.fresh_runs])
    )
    assert best.p99_ms.value <= best.p99_ms.high <= 1000
    assert record.speedup.low > 1
    assert api.load("s.json") == record
    assert api.to_text(record).split("\n")[2].startswith(f"  {record.best} serves")

    locked = as_json(*record.lock_command[1:], "--runs", 1, *FLAGS, cwd=tmp_path)
    assert len(locked["candidates"]) == 1
    assert locked["build"]["inputs"][0]["shapes"] == [[64, 2, 16]]
    api.report("s.json", summary_csv="s.csv", bencher="b.json", csv="q.csv", markdown="s.md")
    with (tmp_path / "s.csv").open(encoding="utf-8-sig") as file:
        assert [row["verdict"] for row in csv.DictReader(file)].count("inaccurate") == 2
    assert len(json.loads((tmp_path / "b.json").read_text())) == 4


def test_nothing_meets_the_limit(model, tmp_path):
    flags = ("--max-p99", 1e-5, *SHAPED)
    record = as_json("sweep", model("a"), *flags, cwd=tmp_path, status=1)
    (row,) = record["configs"]
    assert (record["best"], row["feasible"], row["decided_by"]) == (None, False, "p99")
    assert all(row[key]["value"] > 0 for key in ("p50_ms", "p99_ms", "items_per_s"))
    assert row["accuracy"]["cosine"] == pytest.approx(1)
    assert "nothing-feasible" in finding_ids(record)


def test_a_model_that_does_not_build_is_a_row(model):
    models.write_model("odd.onnx", SCORES.replace("MatMul(x, w)", "Odd(x)"))
    record = api.sweep(model("a"), "odd.onnx", shapes="length:2", **QUICK)
    assert verdicts(record) == {"a.onnx": (True, None), "odd.onnx": (False, "run")}
    assert "Odd" in record.configs[1].reason
    assert "configuration-failed" in ids(record)


def test_the_memory_limit(model):
    record = api.sweep(model("a"), shapes="length:2", max_memory=1, **QUICK)
    assert (record.best, verdicts(record)) == (None, {"a.onnx": (False, "memory")})


@pytest.mark.slow
@pytest.mark.parametrize(
    "limit", [{"min_agreement": 0.9, "top_k": 2}, {"score": "score.py:near", "min_score": -0.1}]
)
def test_top_k_and_the_users_score_are_gates_in_sweep_and_lock(model, tmp_path, limit):
    function = "def near(ours, theirs):\n    return -abs(ours['y'] - theirs['y']).mean()\n"
    (tmp_path / "score.py").write_text(function)
    sides = model("exact"), model("near", 0.002), model("far", 3)
    inputs = {"x": np.random.default_rng(1).normal(size=(32, 2, 16)).astype(np.float32)}
    record = api.sweep(*sides, inputs=inputs, **limit, **QUICK)
    assert [one.accuracy.passed for one in record.configs] == [True, True, False]

    search = {"inputs": inputs, "reference": sides[0], "runs": 1, "optimization_level": 3}
    assert api.lock(sides[1], lock="near.lock", **search, **limit, **QUICK).verified
    with pytest.raises(api.MismatchError):
        api.lock(sides[2], lock="far.lock", **search, **limit, **QUICK)


def test_given_items_are_cut_into_batches_and_none_is_lost(model):
    items = np.arange(5 * 32, dtype=np.float32).reshape(5, 2, 16)
    record = api.bench(model("a"), inputs={"x": items}, batch=2, runs=1, run_time=0.02)
    (given,) = record.build.inputs
    assert (given.shapes, given.samples, record.build.batch) == ([[2, 2, 16]], 3, 2)


def test_filling_up_batches_keeps_the_mix_of_shapes(model, tmp_path):
    (tmp_path / "items").mkdir()
    for number, length in enumerate((*[4] * 15, 256)):
        np.save(f"items/{number}.npy", np.ones((1, length, 16), np.float32))
    record = api.bench(model("a"), inputs="items", batch=8, runs=1, run_time=0.02)
    (given,) = record.build.inputs
    assert np.bincount(given.shape_of_sample).tolist() == [15, 1]


def test_generated_inputs_do_not_pass_for_proof_of_accuracy(model):
    given = {"reference": model("exact"), "shapes": "length:1", **QUICK}
    (row,) = api.sweep(model("noisy", -0.05), min_agreement=0.99, **given).configs
    assert (row.accuracy.agreement, row.feasible) == (1, None)
    assert "accuracy-doubtful" in ids(api.sweep("noisy.onnx", min_cosine=0.9, **given))


def test_a_model_that_lacks_an_output_is_not_recommended(model):
    graph = "(float[1, 4] x) => (float[1, 4] y{}) {{ y = Relu(x) z = Neg(x) }}"
    models.write_model("both.onnx", graph.format(", float[1, 4] z"))
    record = api.sweep("both.onnx", models.write_model("one.onnx", graph.format("")), **QUICK)
    assert verdicts(record) == {"both.onnx": (True, None), "one.onnx": (None, "accuracy")}


def test_the_items_of_a_query_are_not_guessed(model):
    def write(name, dims):
        return models.write_model(name, f"(float[{dims}] x) => (float[{dims}] y) {{ y = Relu(x) }}")

    named, grid = write("a.onnx", "sentences, 4"), {"sentences": [1, 64]}
    with pytest.raises(api.InputError, match="--batch-dimension sentences"):
        api.sweep(named, grid=grid, **QUICK)
    record = api.sweep(named, grid=grid, batch_dimension="sentences", **QUICK)
    assert record.named(record.best).items == 64
    with pytest.raises(api.InputError, match="cannot both count items"):
        api.sweep(write("b.onnx", "1, 3, 8"), write("c.onnx", "3, 8"), no_reference=True, **QUICK)


def test_a_leader_that_fails_in_its_last_runs_is_not_recommended(model, monkeypatch):
    def run(built, *arguments, name, **keywords):
        fresh.add("fresh run" in name and name.endswith("batch 64"))
        if True in fresh and name == "a run of a.onnx, batch 64":
            raise RunError(f"{name} crashed.")
        return plain(built, *arguments, name=name, **keywords)

    plain, fresh = BuiltModel.run, set()
    monkeypatch.setattr(BuiltModel, "run", run)
    monkeypatch.setattr("steadyrt.runner.rounds.can_take_turns", lambda _: False)
    record = api.sweep(model("a"), grid={"batch": [1, 64]}, shapes="length:2", **QUICK)
    assert (record.best, record.configs[1].decided_by) == ("a.onnx, batch 1", "run")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Missing argument"),
        ("a.onnx --grid thread=1,2", "Did you mean 'threads'"),
        ("a.onnx --grid length=long", "whole numbers"),
        ("a.onnx --grid threads=1,2 --threads 1", "both as a flag and in --grid"),
        ("a.onnx --grid length=1,2 --shapes length:3", "both in --shapes and in --grid"),
        ("a.onnx --grid lenght=1,2", "lenght"),
        ("a.onnx absent.onnx", "absent.onnx"),
        ("cmd:true", "steadyrt compare"),
        ("a.onnx --no-reference --min-cosine 0.9", "--no-reference"),
        (f"a b c d e --grid batch={','.join(map(str, range(1, 60)))}", "at most 256"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_requests(model, tmp_path, arguments, message):
    model("a")
    done = steadyrt("sweep", *shlex.split(arguments), cwd=tmp_path, status=2)
    assert message in " ".join(done.stderr.split())


@pytest.mark.slow
def test_the_same_command_resumes_and_another_does_not(model, tmp_path):
    path, saved = tmp_path / model("a"), tmp_path / "s.json"
    arguments = ("sweep", path, "--grid", "batch=1,2,64", *SHAPED, "-o", saved)
    stopped = disturbed(arguments, "(3 of 3)", None, status=130)
    assert stopped["best"] is None
    kept = saved.read_bytes()

    resumed = as_json(*arguments)
    assert (resumed["resumed"], resumed["best"]) == (2, "a.onnx, batch 64")
    assert resumed["configs"][0]["runs"][0] == stopped["configs"][0]["runs"][0]
    saved.write_bytes(kept)
    model("a", 1)
    assert as_json(*arguments)["resumed"] == 0


@pytest.mark.slow
def test_gpus_of_one_kind_share_the_checks(tmp_path):
    grid = ("--grid", "fp16=off,on", "--grid", "batch=1,2", "--no-reference", *TENSORRT, *FLAGS)
    arguments = ("sweep", models.dense(tmp_path), *grid, "--devices")
    env = with_gpus(tmp_path, [{}, {}, {"name": "Other GPU"}])
    record = as_json(*arguments, "0,1", env=env)
    assert record["best"] == "dense.onnx, FP16, batch 2"
    assert users_of(tmp_path, 0)
    assert users_of(tmp_path, 1)
    assert "devices of one kind" in steadyrt(*arguments, "0,2", env=env, status=2).stderr


@pytest.mark.slow
def test_a_cluster_gets_every_model_and_the_score(model, tmp_path):
    (tmp_path / "score.py").write_text("def one(ours, theirs):\n    return 1.0\n")
    limit = ("--score", "score.py:one", "--min-score", 1)
    with Cluster(tmp_path) as cluster:
        cluster.add_worker(environment())
        where = ("--scheduler", cluster.address)
        record = as_json("sweep", model("a"), model("b", 1), *SHAPED, *limit, *where, cwd=tmp_path)
    assert [one["accuracy"]["score"] for one in record["configs"]] == [1, 1]
    assert record["best"] in ("a.onnx", "b.onnx")
