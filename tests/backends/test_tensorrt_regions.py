"""Myelin regions, whose kernels only the timing cache holds and only a captured graph shows."""

import json
import shlex

import models
from command import QUICK, as_json, finding_ids, lucky_tensorrt, steadyrt

REGION = '{ForeignNode["x]}'
SEARCH = ("--builds", 1, "--max-time", 1, *QUICK)


def tensorrt(folder, *builds):
    return lucky_tensorrt(folder, *({"tactic": 1} | luck for luck in builds), version="8.5.3.1")


def test_builds_that_differ_only_inside_a_region_are_two_variants(tmp_path):
    env = tensorrt(tmp_path, {"region": 1}, {"region": 2}, {"region": 1})
    record = as_json("variance", models.ones(tmp_path), "--builds", 3, *QUICK, env=env)
    first, second, third = (build["variant"] for build in record["builds"])
    assert first == third != second
    assert [layer["layer"] for layer in record["varying_layers"]] == [REGION]


def test_a_rebuild_with_other_kernels_in_a_region_fails_though_its_bits_are_the_same(tmp_path):
    arguments = (models.ones(tmp_path), "--lock", tmp_path / "m.lock")
    env = tensorrt(tmp_path, {"region": 1}, {"region": 2}, {"region": 3, "leaks": True})
    assert as_json("lock", *arguments, *SEARCH, env=env)["rebuild"]["same_tactics"]
    record = as_json("build", *arguments, env=env, status=1)
    (change,) = record["changed"]
    assert (change["layer"], record["same_bits"]) == (REGION, True)
    assert change["b"]["kernel"].startswith("1 of 2 kernels differ, first gemm_3 grid 1x1x1")


def test_a_region_that_the_cache_does_not_hold_is_named_and_not_locked(tmp_path):
    env = tensorrt(tmp_path, {"region": 1}, {"region": 2, "leaks": True})
    lock = tmp_path / "m.lock"
    done = steadyrt("lock", models.ones(tmp_path), "--lock", lock, *SEARCH, env=env, status=1)
    assert REGION in done.stdout
    assert not lock.exists()


def test_a_region_that_cannot_be_read_is_named_and_never_called_the_same(tmp_path):
    env = tensorrt(tmp_path, {"region": 1}, {"region": 2, "ms": 2, "leaks": True})
    arguments = (models.ones(tmp_path), "--lock", tmp_path / "m.lock", *SEARCH)
    record = as_json("lock", *arguments, env=env | {"STANDIN_NOT_CAPTURABLE": "1"})
    assert record["rebuild"]["same_tactics"] is None
    assert "region-not-verified" in finding_ids(record)


def test_the_selector_holds_a_lock_whose_cache_is_rejected_and_the_rebuild_says_so(tmp_path):
    arguments = (models.ones(tmp_path), "--lock", tmp_path / "m.lock")
    env = tensorrt(tmp_path, {}, {"tactic": 2}, {"tactic": 3})
    steadyrt("lock", *arguments, *SEARCH, env=env)
    record = as_json("build", *arguments, env=env | {"STANDIN_OTHER_CUDNN": "1"})
    assert (record["same_tactics"], record["same_bits"]) == (True, True)
    assert finding_ids(record) >= {"timing-cache-rejected", "lock-leaked"}


def test_a_transformer_is_locked_by_the_cache_alone_and_a_plain_product_with_the_selector(tmp_path):
    graph = "(float[2, 4, 4] x) => (float[2, 4, 4] y) { y = MatMul(x, x) }"
    means = []
    for model in (models.write_model(tmp_path / "batched.onnx", graph), models.dense(tmp_path)):
        arguments = (model, "--lock", model.with_suffix(".lock"), "--no-reference", *SEARCH)
        record = as_json("lock", *arguments, env=tensorrt(tmp_path, {}, {"tactic": 2}))
        means.append(record["rebuild"]["means"])
    assert means == ["the timing cache", "the timing cache and an algorithm selector"]


def test_a_lock_holds_the_scales_of_a_calibration_cache(tmp_path):
    scales, lock, engine = tmp_path / "scales", tmp_path / "m.lock", tmp_path / "m.engine"
    scales.write_text(text := "TRT-8503-EntropyCalibration2\noutput: 3c000000\n")
    model, env = models.ones(tmp_path), tensorrt(tmp_path, {}, {}, {})
    flags = ("--int8", "--calibration-cache", scales, "--atol", 0.1)
    steadyrt("lock", model, "--lock", lock, *flags, *SEARCH, env=env)
    scales.unlink()
    steadyrt("build", model, "--lock", lock, "--save-engine", engine, env=env)
    assert json.loads(engine.read_bytes()[4:])["int8_calibrator"] == text
    assert str(tmp_path) not in lock.read_text()


def test_a_cache_that_lacks_the_layers_is_not_saved_and_the_suggested_lock_gives_one(tmp_path):
    arguments, cache = (models.ones(tmp_path), "--lock", tmp_path / "m.lock"), tmp_path / "m.cache"
    env = tensorrt(tmp_path, {}, {"tactic": 2}, {"tactic": 3})
    steadyrt("lock", *arguments, *SEARCH, env=env)
    for command in ("bench", "build"):
        said = steadyrt(command, *arguments, "--save-timing-cache", cache, env=env, status=2).stderr
        assert not cache.exists()
    steadyrt(*shlex.split(said.partition("alone: steadyrt")[2]), *QUICK, env=env)
    record = as_json("build", *arguments, "--save-timing-cache", cache, env=env)
    assert (record["means"], cache.exists()) == ("the timing cache", True)
