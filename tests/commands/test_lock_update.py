"""`lock --update`: new weights, an edited model, another library version, and several devices."""

import json
import shlex
import shutil
from pathlib import Path

import models
import numpy as np
import pytest
from command import QUICK, as_json, environment, finding_ids, lucky_tensorrt, steadyrt
from tactic_tables import layer, tensorrt

import steadyrt as api
from steadyrt.commands.lock.update import is_small_change
from steadyrt.records.layers import Layer, Layers

RECORDINGS = Path(__file__).parents[1] / "recordings"
FACTORIES = Path(__file__).parents[1] / "torch_factories.py"
FAST = {"runs": 2, "run_time": 0.05}
UPDATE = ("--update", *QUICK)


def words(text):
    return " ".join(text.split())


def dense(folder, scale):
    graph = "(float[3, 4] x) => (float[3, 2] y) { y = MatMul(x, w) }"
    return models.write_model(folder / "dense.onnx", graph, w=np.full((4, 2), scale, np.float32))


def retrain(path):
    """Change the file, and nothing that the stand-in computes."""
    graph = "(float[4] x) => (float[4] output) { output = Pow(x, nought) }"
    models.write_model(path, graph, nought=np.float32(0))


def tactics(lock):
    (*_, entry) = json.loads(lock.read_text())["entries"]
    return {one["name"]: int(one["tactic"], 16) for one in entry["tactics"]["layers"]}


@pytest.fixture
def locked(tmp_path):
    lock, options = tmp_path / "m.lock", {"threads": 1, "optimization_level": 1}
    api.lock(
        dense(tmp_path, 1), lock=lock, backend="onnxruntime", min_cosine=0.9, **options, **FAST
    )
    return lock


def test_build_refuses_new_weights_and_its_hint_updates_the_lock(locked, tmp_path):
    model = dense(tmp_path, 2)
    error = words(steadyrt("build", model, "--lock", locked, status=2).stderr)
    assert "has other contents than it had when it was locked" in error
    command = shlex.split(error[error.index("steadyrt lock") :])[1:]
    assert command[-1] == "--update"
    text = words(steadyrt(*command, *QUICK).stdout)
    assert "options kept" in text
    assert "the old build had a latency of" in text
    rebuilt = api.build(model, lock=locked, load=False)
    assert (rebuilt.same_bits, rebuilt.options.optimization_level) == (True, 1)
    assert "--min-cosine" in json.loads(locked.read_text())["entries"][0]["searched"]


def test_an_update_names_a_changed_option_and_keeps_a_limit_of_zero(tmp_path):
    model, lock = dense(tmp_path, 1), tmp_path / "m.lock"
    api.lock(model, lock=lock, threads=1, optimization_level=1, atol=0, **FAST)
    record = api.lock(model, lock=lock, update=True, optimization_level=0, top_k=2, **FAST)
    assert record.update.changed_options == ["optimization_level"]
    assert "--atol 0.0" in " ".join(json.loads(lock.read_text())["entries"][0]["searched"])


def test_one_entrys_accuracy_limits_never_apply_to_another(tmp_path):
    table = [sized("a", 8, (1, 1))]
    (arguments, first), (_, second) = (tensorrt(tmp_path, table, v) for v in ("8.6.1", "10.3.0"))
    steadyrt("lock", *arguments, "--builds", 1, "--atol", 0.001, *QUICK, env=first)
    steadyrt("lock", *arguments, "--builds", 1, "--no-reference", *QUICK, env=second)
    error = words(steadyrt("lock", *arguments, *UPDATE, env=first, status=2).stderr)
    assert error.endswith("--atol 0.001")
    assert as_json("lock", *arguments, *UPDATE, "--atol", 0.001, env=first)["reference"]


def test_a_tuned_tactic_that_is_slow_alone_survives_every_update(tmp_path):
    arguments, env = tensorrt(tmp_path, [sized("a", 8, (1, 1), (3, 0.5))])
    steadyrt("lock", *arguments, "--builds", 1, "--tune", "--metric", "compute", *QUICK, env=env)
    for _ in range(2):
        steadyrt("lock", *arguments, *UPDATE, env=env)
        assert tactics(arguments[2]) == {"a": 2}


def test_a_failed_update_leaves_the_lock_as_it_was(locked, tmp_path):
    before = locked.read_bytes()
    with pytest.raises(api.MismatchError):
        api.lock(dense(tmp_path, np.nan), lock=locked, update=True, **FAST)
    assert locked.read_bytes() == before


def test_an_update_needs_the_files_that_the_search_had(tmp_path):
    model, lock, x = dense(tmp_path, 1), tmp_path / "m.lock", np.ones((3, 4), np.float32)
    shutil.copy(model, reference := tmp_path / "exact.onnx")
    given = {"lock": lock, **FAST}
    api.lock(model, threads=1, optimization_level=1, inputs={"x": x}, reference=reference, **given)
    with pytest.raises(api.InputError, match=r"made with --reference exact\.onnx"):
        api.lock(model, update=True, inputs={"x": x}, **given)
    with pytest.raises(api.InputError, match="made with --inputs"):
        api.lock(model, update=True, reference=reference, **given)
    assert api.lock(model, update=True, inputs={"x": x}, reference=reference, **given).verified


@pytest.mark.parametrize(
    ("flags", "cause"),
    [({"lock": "none.lock"}, "needs a lock"), ({"replace": True}, "takes no --replace")],
)
def test_what_cannot_be_updated_is_refused(locked, tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(api.InputError, match=cause):
        api.lock("dense.onnx", update=True, **{"lock": locked} | flags)


def test_a_programs_cache_is_never_kept(tmp_path):
    lock = shutil.copy(RECORDINGS / "tensorrt-8.5" / "program.lock", tmp_path)
    with pytest.raises(api.InputError, match="may contain the old model"):
        api.lock("cmd:true", lock=lock, update=True)


@pytest.mark.parametrize("version", ["8.5.3", "10.3.0", "10.16.0", "11.0.0"])
def test_tensorrt_keeps_its_tactics_for_new_weights_in_one_build(tmp_path, version):
    arguments = (models.ones(tmp_path), "--lock", tmp_path / "m.lock")
    env = lucky_tensorrt(tmp_path, {"tactic": 3, "ms": 0.8}, version=version)
    steadyrt("lock", *arguments, "--builds", 1, "--no-tf32", *QUICK, env=env)
    retrain(arguments[0])
    record = as_json("lock", *arguments, *UPDATE, env=env)
    assert (len(record["candidates"]), record["candidates"][0]["misses"]) == (1, [])
    assert (record["update"]["kept"], record["update"]["changed_layers"]) == (1, [])
    assert (tactics(arguments[2]), record["options"]["no_tf32"]) == ({"conv": 3}, True)


def sized(name, size, *times):
    return layer(name, str(size), *((alone, ms, ("format", size)) for alone, ms in times))


def test_tensorrts_tactics_follow_what_a_layer_computes_and_not_its_name(tmp_path):
    lucky, unlucky = ((1.1, 1.0), (1.0, 0.9)), ((1.0, 1.0), (1.1, 0.9))
    arguments, env = tensorrt(tmp_path, [sized("Conv_0", 8, *lucky), sized("Conv_1", 16, *lucky)])
    steadyrt("lock", *arguments, "--builds", 1, *QUICK, env=env)
    other_operation = sized("Conv_3", 16, (1.0, 1.0), (3.0, 3.0))
    edited = [sized(f"Conv_{n}", size, *unlucky) for n, size in enumerate((4, 8, 16))]
    arguments, env = tensorrt(tmp_path, [*edited, other_operation])
    retrain(arguments[0])
    record = as_json("lock", *arguments, *UPDATE, "-o", tmp_path / "r.json", env=env)
    assert tactics(arguments[2]) == {"Conv_0": 1, "Conv_1": 2, "Conv_2": 2, "Conv_3": 1}
    text = words(api.to_text(api.load(tmp_path / "r.json")))
    assert "It kept 2 of 4 choices. The builder chose again: Conv_0, Conv_3." in text
    assert len(record["candidates"]) == 3
    assert "update-slower" in finding_ids(record)


@pytest.mark.parametrize(("new", "tactic"), [("10.3.0", 2), ("10.16.0", 2), ("11.0.0", 1)])
def test_another_version_starts_from_the_old_tactics_and_keeps_the_old_entry(tmp_path, new, tactic):
    arguments, old = tensorrt(tmp_path, [sized("a", 8, (1.1, 1), (1, 1))], "10.0.1")
    steadyrt("lock", *arguments, "--builds", 1, *QUICK, env=old)
    _, env = tensorrt(tmp_path, [sized("a", 8, (1, 1), (1.1, 1))], new)
    assert "--update" in steadyrt("build", *arguments, env=env, status=2).stderr
    record = as_json("lock", *arguments, *UPDATE, "--builds", 1, env=env)
    assert tactics(arguments[2]) == {"a": tactic}
    assert record["update"]["previous"]["library_version"] == "10.0.1"
    assert all(as_json("build", *arguments, env=one)["verified"] for one in (old, env))


def test_the_other_entries_keep_their_choices_until_they_are_updated_too(tmp_path):
    table = [sized("a", 8, (1.1, 1), (1, 1))]
    (arguments, first), (_, second) = (tensorrt(tmp_path, table, v) for v in ("8.6.1", "10.3.0"))
    for env in (first, second):
        steadyrt("lock", *arguments, "--builds", 1, *QUICK, env=env)
    tensorrt(tmp_path, [sized("a", 8, (1, 1), (1.1, 1))])
    retrain(arguments[0])
    assert "to be updated" in words(steadyrt("lock", *arguments, *UPDATE, env=first).stdout)
    error = words(steadyrt("build", *arguments, env=second, status=2).stderr)
    assert "not yet for TensorRT 10.3.0" in error
    assert as_json("lock", *arguments, *UPDATE, env=second)["update"]["kept"] == 1
    assert as_json("build", *arguments, env=second)["verified"]


@pytest.mark.slow
def test_inductor_times_nothing_for_new_weights_and_only_a_new_product(tmp_path):
    pytest.importorskip("torch")
    arguments = (f"{FACTORIES}:retrained", "--lock", tmp_path / "m.lock")
    brief = ("--builds", 1, "--runs", 1, "--run-time", 0.05)
    options = ("--compile", "max-autotune", "--provider", "cpu", "--threads", 1)
    steadyrt("lock", *arguments, *options, *brief)
    env = environment(WEIGHTS="1")
    assert "--update" in steadyrt("build", *arguments, env=env, status=2).stderr
    same = as_json("lock", *arguments, "--update", *brief, env=env)
    assert (same["candidates"][0]["misses"], same["update"]["kept"]) == ([], 1)
    assert same["update"]["changed_layers"] == []
    edited = as_json("lock", *arguments, "--update", *brief, env=env | {"EDITED": "1"})
    assert (edited["update"]["kept"], edited["update"]["new"]) == (1, 1)
    assert edited["candidates"][0]["misses"] == ["the kernel for bmm 4x16x32"]


@pytest.mark.parametrize(("flags", "builds"), [((), 1), (("--builds", 2), 2)])
def test_one_new_layer_among_many_needs_one_build(tmp_path, flags, builds):
    layers = [sized(f"Conv_{n}", n + 1, (1.0, 1.0)) for n in range(12)]
    arguments, env = tensorrt(tmp_path, layers[:-1])
    steadyrt("lock", *arguments, "--builds", 1, *QUICK, env=env)
    arguments, env = tensorrt(tmp_path, layers)
    retrain(arguments[0])
    record = as_json("lock", *arguments, *UPDATE, *flags, env=env)
    assert [one["misses"] for one in record["candidates"]] == [["Conv_11"]] * builds


@pytest.mark.parametrize(("new_ms", "is_small"), [(1, True), (5, False), (None, True)])
def test_a_change_is_small_by_its_time_where_the_layers_have_times(new_ms, is_small):
    layers = [Layer(name=str(n), kernel=str(n), average_ms=1) for n in range(20)]
    edited = [Layer(name="0", kernel="new", average_ms=new_ms), *layers[1:]]
    old, new = (Layers(source="", form="kernels", layers=one) for one in (layers, edited))
    assert is_small_change(old, new) == is_small
