"""Does a lock hold on this TensorRT? `make conformance` asks it of the one that is installed.

The same tests run against the stand-in of each version, whose builder is noisy.
"""

import json
from typing import NamedTuple

import models
import pytest
from command import as_json, environment, lucky_tensorrt, steadyrt

QUICK = ("--backend", "tensorrt", "--runs", 2, "--run-time", 0.05, "--max-time", 1)
MEANS = {
    "8.6.1": "the timing cache and an algorithm selector",
    "10.3.0": "the timing cache and its miss flag",
    "10.8.0": "the editable timing cache",
    "11.1.0": "the editable timing cache",
}


class Locked(NamedTuple):
    version: str
    env: dict
    arguments: tuple
    record: dict


@pytest.fixture(scope="module", params=[pytest.param("installed", marks=pytest.mark.gpu), *MEANS])
def locked(request, tmp_path_factory):
    folder, version = tmp_path_factory.mktemp("conformance"), request.param
    model, env = "demo:cnn", environment()
    if version in MEANS:
        luck = ({"tactic": tactic} for tactic in range(1, 40))
        model, env = models.ones(folder), lucky_tensorrt(folder, *luck, version=version)
    arguments = (model, "--lock", folder / "model.lock")
    return Locked(
        version, env, arguments, as_json("lock", *arguments, *QUICK, "--builds", 2, env=env)
    )


def test_the_strongest_means_is_used_and_the_lock_is_small(locked):
    (entry,) = json.loads(locked.arguments[-1].read_text())["entries"]
    assert locked.record["verified"]
    assert entry["pins"]["means"] == MEANS.get(locked.version, entry["pins"]["means"])
    assert locked.arguments[-1].stat().st_size < 2**20


def test_every_rebuild_has_the_same_bits_and_makes_no_choice_of_its_own(locked):
    for _ in range(3):
        record = as_json("build", *locked.arguments, env=locked.env)
        assert (record["verified"], record["same_bits"]) == (True, True)
        assert (record["changed"], record["misses"]) == ([], [])


def test_the_saved_engine_runs(locked, tmp_path):
    steadyrt("build", *locked.arguments, "--save-engine", tmp_path / "m.engine", env=locked.env)
    record = as_json("bench", tmp_path / "m.engine", *QUICK[:-2], env=locked.env)
    assert record["estimates"]["compute_ms"]["value"] > 0


def test_the_exported_cache_gives_the_same_tactics_to_a_plain_builder(locked, tmp_path):
    if "selector" in (means := locked.record["rebuild"]["means"]) or "cache" not in means:
        pytest.skip(f"this TensorRT is pinned by {means}")
    cache, env = tmp_path / "timing.cache", locked.env
    steadyrt("build", *locked.arguments, "--save-timing-cache", cache, env=env)
    for name, flags in (("a", locked.arguments[1:]), ("b", ("--timing-cache", cache))):
        steadyrt("bench", locked.arguments[0], *flags, *QUICK[:-2], "-o", tmp_path / name, env=env)
    assert not as_json("diff", tmp_path / "a", tmp_path / "b")["changed"]
