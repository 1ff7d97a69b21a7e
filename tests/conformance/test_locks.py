"""Does a lock work on this TensorRT? `make conformance` tests the installed one.

The same tests run against the stand-in of each version, whose builder is noisy.
"""

import json
from typing import NamedTuple

import models
import pytest
from command import as_json, environment, finding_ids, lucky_tensorrt, steadyrt
from transformer import write_transformer

RUNS = ("--backend", "tensorrt", "--runs", 2, "--run-time", 0.05)
INSTALLED = [pytest.param(name, marks=pytest.mark.gpu) for name in ("convolutions", "transformer")]
STANDINS = ["8.5.3.1", "8.6.1", "10.3.0", "10.8.0", "11.1.0"]


class Locked(NamedTuple):
    env: dict
    arguments: tuple
    shapes: tuple
    record: dict
    is_transformer: bool


@pytest.fixture(scope="module", params=[*INSTALLED, *STANDINS])
def locked(request, tmp_path_factory):
    folder, env, shapes = tmp_path_factory.mktemp("conformance"), environment(), ()
    if request.param == "convolutions":
        model = "demo:cnn"
    elif request.param == "transformer":
        model, shapes = write_transformer(folder), ("--shapes", "*:4x32")
    else:
        luck = ({"tactic": number, "region": number} for number in range(1, 40))
        model, env = models.ones(folder), lucky_tensorrt(folder, *luck, version=request.param)
    arguments = (model, "--lock", folder / "model.lock")
    record = as_json("lock", *arguments, *shapes, *RUNS, "--max-time", 1, "--builds", 2, env=env)
    return Locked(env, arguments, shapes, record, request.param == "transformer")


def strongest_means(build, is_transformer):
    if build["library"] == "TensorRT-RTX":
        return "options alone"
    major, minor = map(int, build["library_version"].split(".")[:2])
    if (major, minor) >= (10, 8):
        return "the editable timing cache"
    return "the timing cache" if is_transformer else "the timing cache and an algorithm selector"


def test_the_strongest_means_is_used_and_the_lock_is_small(locked):
    (entry,) = json.loads(locked.arguments[-1].read_text())["entries"]
    means = strongest_means(locked.record["build"], locked.is_transformer)
    assert locked.record["verified"]
    assert entry["pins"]["means"] == means
    assert bool(entry["pins"]["choices"]) == (means not in ("options alone", "the timing cache"))
    assert locked.arguments[-1].stat().st_size < 2**20


def test_every_rebuild_has_the_same_bits_and_makes_no_choice_of_its_own(locked):
    for _ in range(3):
        record = as_json("build", *locked.arguments, env=locked.env)
        assert (record["verified"], record["same_bits"]) == (True, True)
        assert (record["changed"], record["misses"]) == ([], [])
        assert "timing-cache-rejected" not in finding_ids(record)


def test_the_saved_engine_runs(locked, tmp_path):
    steadyrt("build", *locked.arguments, "--save-engine", tmp_path / "m.engine", env=locked.env)
    record = as_json("bench", tmp_path / "m.engine", *RUNS, env=locked.env)
    assert record["estimates"]["compute_ms"]["value"] > 0


def test_the_exported_cache_gives_the_same_tactics_to_a_plain_builder(locked, tmp_path):
    if "selector" not in (means := locked.record["rebuild"]["means"]):
        pytest.skip(f"this is for a lock with a selector, not with {means}")
    (model, *_), cache, env = locked.arguments, tmp_path / "timing.cache", locked.env
    export = ("--save-timing-cache", cache)
    assert (
        "--no-selector" in steadyrt("build", *locked.arguments, *export, env=env, status=2).stderr
    )

    lock, search = ("--lock", tmp_path / "m.lock"), ("--max-time", 1, "--builds", 1)
    steadyrt("lock", model, *lock, "--no-selector", *locked.shapes, *RUNS, *search, env=env)
    steadyrt("build", model, *lock, *export, env=env)
    for name, flags in (("a", lock), ("b", ("--timing-cache", cache, *locked.shapes))):
        steadyrt("bench", model, *flags, *RUNS, "-o", tmp_path / name, env=env)
    assert not as_json("diff", tmp_path / "a", tmp_path / "b")["changed"]
