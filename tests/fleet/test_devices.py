"""`--devices`: the GPUs of one machine, with no cluster."""

import json
import subprocess
from itertools import groupby

import models
import psutil
import pytest
from command import QUICK, as_json, command_line, finding_ids, started, steadyrt
from gpus import TENSORRT, TIMED, only, users_of, with_gpus
from loopback import disturbed

import steadyrt as api

pytestmark = pytest.mark.slow
TWO_KINDS = [{}, {"slower": 1.3}, {"name": "Other GPU", "slower": 2, "error": 1e-6}]
FEW = ("--runs", 2, "--calls", 4, "--builds", 2, "--no-reference")


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """Every build is the same program, and one of three like GPUs takes twice as long."""
    folder = tmp_path_factory.mktemp("uneven")
    flags = ("--devices", "all", "--builds", 6, "--runs", 1, "-o", folder / "v.json")
    env = with_gpus(folder, [{}, {}, {"slower": 2}])
    steadyrt("variance", models.ones(folder), *TIMED, *flags, env=env)
    return folder / "v.json"


def test_a_slow_device_is_the_machines_variation_and_not_the_builds(uneven):
    record = api.load(uneven)
    assert [one.mean_ms.value for one in record.devices] == pytest.approx([1, 1, 2], rel=0.02)
    assert record.components.machine.value == pytest.approx(43, abs=2)
    assert record.components.machine.low > 10
    assert record.components.build.value < 2
    assert (record.variants, [build.odd for build in record.builds]) == (1, [False] * 6)
    assert "Devices of one kind differ by up to" in " ".join(api.to_text(record).split())


def test_a_saved_fleet_is_read_by_device_and_is_no_side_of_a_comparison(uneven):
    again = as_json("variance", "--from", uneven, "--metric", "compute")
    assert again["components"]["machine"]["value"] == pytest.approx(43, abs=2)
    assert "device" in steadyrt("compare", uneven, uneven, status=2).stderr


def test_kinds_have_no_common_mean_and_no_machine_level(tmp_path):
    flags = ("--devices", "0,2", "--builds", 4, "--runs", 1)
    env = with_gpus(tmp_path, TWO_KINDS)
    record = as_json("variance", models.ones(tmp_path), *TIMED, *flags, env=env)
    assert (record["mean_ms"], record["components"]["machine"]) == (None, None)
    assert [one["place"]["name"][-5:] for one in record["devices"]] == ["GPU 0", "GPU 2"]
    assert not users_of(tmp_path, 1)


def test_the_device_with_other_bits_is_named_and_fails_the_gate(tmp_path):
    flags = ("--devices", "all", "--require", "machine", "--no-locate", *FEW)
    env = with_gpus(tmp_path, TWO_KINDS)
    record = as_json("determinism", models.ones(tmp_path), *TENSORRT, *flags, env=env, status=1)
    machine, build = record["levels"]["machine"], record["levels"]["build"]
    assert (machine["exact"], machine["tries"], machine["differing_tries"]) == (False, 2, 1)
    assert [device["outputs"] for device in record["devices"]] == [1, 1, 2]
    # The second kind was rebuilt once, and the first kind's two tries say nothing of it.
    assert (build["exact"], build["tries"]) == (True, 3)
    assert build["rules_out"] == pytest.approx(0.95)


def test_a_lock_tells_the_builds_luck_from_the_machine(tmp_path):
    model, lock = models.ones(tmp_path), ("--lock", tmp_path / "model.lock")
    env = with_gpus(tmp_path, [{}, {}], [{"tactic": n} for n in range(1, 30)])
    flags = (*TENSORRT, "--devices", "all", "--levels", "call", "--calls", 2, "--no-locate")
    record = as_json("determinism", model, *flags, env=env)
    assert "builds-not-shared" in finding_ids(record)
    quick = ("--run-time", 0.05, "--builds", 2, "--runs", 1)
    steadyrt(*record["lock_command"][1:], *quick, env=env, cwd=tmp_path)
    assert as_json("determinism", model, *flags, *lock, env=env)["levels"]["machine"]["exact"]


def test_an_engine_runs_on_every_device(tmp_path):
    env, engine = with_gpus(tmp_path, [{}, {"slower": 2}]), tmp_path / "m.engine"
    steadyrt("bench", models.ones(tmp_path), *TENSORRT, *QUICK, "--save-engine", engine, env=env)
    record = as_json("variance", engine, *TIMED, "--devices", "all", "--runs", 2, env=env)
    assert record["components"]["build"] is None
    assert record["components"]["machine"]["value"] == pytest.approx(47, abs=2)


def test_a_kind_with_wrong_outputs_is_not_locked_and_the_other_is(tmp_path):
    env = with_gpus(tmp_path, [{}, {"name": "Wrong GPU", "error": 1}])
    arguments = (models.ones(tmp_path), "--lock", tmp_path / "m.lock")
    flags = ("--devices", "all", "--builds", 1, "--runs", 1)
    record = as_json("lock", *arguments, *TIMED, *flags, env=env, status=1)
    assert (record["verified"], record["other_kinds"][0]["verified"]) == (False, True)
    assert record["devices"] == ["TensorRT 10.3.0 on Stand-in GPU"]
    assert as_json("build", *arguments, env=only(env, 0))["verified"]


def test_one_command_locks_every_kind(tmp_path):
    luck = [{"tactic": 1 + n % 2, "ms": 1 + n % 2} for n in range(40)]
    arguments = (models.ones(tmp_path), "--lock", tmp_path / "m.lock")
    flags = ("--devices", "all", "--builds", 3, "--runs", 1, "--no-reference")
    env = with_gpus(tmp_path, TWO_KINDS, luck)
    record = as_json("lock", *arguments, *TIMED, *flags, "-o", tmp_path / "r.json", env=env)
    searches = [record, *record["other_kinds"]]
    assert [(one["verified"], len(one["candidates"])) for one in searches] == [(True, 3)] * 2
    assert sorted(len(one["places"]) for one in searches) == [1, 2]
    assert api.to_text(api.load(tmp_path / "r.json")).count("\n  Locked ") == 2
    assert not list(tmp_path.glob("*.search"))
    for gpu in range(3):
        assert as_json("build", *arguments, env=only(env, gpu))["verified"]
    locked = as_json(
        "variance", *arguments, *TIMED, "--devices", "0,2", "--builds", 4, "--runs", 1, env=env
    )
    assert locked["variants"] == 2


def test_a_search_on_a_fleet_starts_again_if_its_saved_builds_cannot_be_made_again(tmp_path):
    env = with_gpus(tmp_path, [{}])
    flags = ("--lock", tmp_path / "m.lock", "--devices", "0", "--builds", 1, "--no-reference")
    arguments = ("lock", models.ones(tmp_path), *TIMED, *flags)
    with started(*arguments, "--runs", 1000, env=env) as first:
        next(line for line in first.stderr if "measuring the winner" in line)
        first.terminate()
        assert "continues from" in first.stderr.read()
    # As if the model's code had changed, which no digest of its weights shows.
    saved = json.loads((path := next(tmp_path.glob("*.search"))).read_text())
    saved["entries"]["1"]["queries"][0]["outputs"]["output"] = "float32 4 0123456789abcdef"
    path.write_text(json.dumps(saved))
    record = as_json(*arguments, "--runs", 1, env=env)
    assert (record["verified"], record["resumed"]) == (True, 0)
    assert "search-restarted" in finding_ids(record)


def test_two_commands_take_turns_on_a_device(tmp_path):
    flags = ("--devices", "0", "--builds", 2, "--runs", 2)
    line = command_line("variance", models.ones(tmp_path), *TIMED, *flags)
    env, quiet = with_gpus(tmp_path, [{}]), {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with (
        subprocess.Popen(line, env=env, **quiet) as a,
        subprocess.Popen(line, env=env, **quiet) as b,
    ):
        a.communicate(), b.communicate()
    assert (a.returncode, b.returncode) == (0, 0)
    turns = [job for job, _ in groupby(users_of(tmp_path, 0))]
    assert len(turns) == len(set(turns)) >= 2


def test_ctrl_c_keeps_the_finished_runs_and_leaves_nothing(tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    env = with_gpus(tmp_path, [{}, {}]) | {"TMPDIR": str(scratch)}
    arguments = ("variance", models.ones(tmp_path), *TIMED, "--devices", "all", "--builds", 4)
    record = disturbed((*arguments, "--runs", 20), "run 3 of", None, env=env, status=130)
    assert "interrupted" in finding_ids(record)
    assert sum(len(build["runs"]) for build in record["builds"]) >= 2
    assert not [job for job in users_of(tmp_path, 0) if psutil.pid_exists(int(job))]
    assert not [path for path in scratch.iterdir() if path.is_dir()]


@pytest.mark.parametrize(
    ("command", "flags", "cause"),
    [
        ("variance", ("--devices", "0,x"), "such as 0,1"),
        ("variance", ("--devices", "5"), "has no GPU 5"),
        ("variance", ("--devices", "all", "--builds", 3), "give 4 or more"),
        ("variance", ("--devices", "all", "--device", 1), "List the GPUs with --devices"),
        ("variance", ("--devices", "0", "--backend", "onnxruntime"), "--devices names GPUs"),
        ("variance", ("--scheduler", " "), "tcp://HOST:8786"),
        ("determinism", ("--devices", "all", "--save-fingerprint", "f"), "with each other"),
    ],
)
def test_bad_usage_names_its_cause(tmp_path, command, flags, cause):
    env = with_gpus(tmp_path, [{}, {}])
    done = steadyrt(command, models.ones(tmp_path), *flags, env=env, cwd=tmp_path, status=2)
    assert cause in " ".join(done.stderr.split())
