import json
import shlex
import signal
from pathlib import Path

import faults
import models
import numpy as np
import pytest
from command import QUICK, as_json, finding_ids, lucky_tensorrt, started, steadyrt
from files import ids

import steadyrt as api
from steadyrt.commands.lock.candidates import CandidateBuilder

FACTORIES = Path(__file__).parents[1] / "torch_factories.py"
RACE = ("--metric", "compute", *QUICK)
CPU = {"backend": "onnxruntime", "runs": 2, "run_time": 0.05, "max_time": 1}
ONE = CPU | {"threads": 1, "optimization_level": 3}


def tensorrt_lock(folder, *luck, version="10.3.0", flags=(), status=0):
    arguments = (models.ones(folder), "--lock", folder / "m.lock")
    env = lucky_tensorrt(folder, *luck, version=version)
    return arguments, as_json("lock", *arguments, *RACE, *flags, env=env, status=status)


@pytest.fixture(scope="module")
def raced(tmp_path_factory):
    builds = [(1, 1.0, 0), (2, 0.8, 0), (1, 1.0, 0), (3, 0.5, 1), (4, 1.2, 0)]
    luck = [{"tactic": t, "ms": ms, "error": error} for t, ms, error in builds]
    folder = tmp_path_factory.mktemp("raced")
    return tensorrt_lock(folder, *luck, {"fails": True}, flags=("--builds", 6))


def test_the_fastest_accurate_build_wins_and_its_gain_is_over_the_median(raced):
    (model, _, lock), record = raced
    states = [(one["state"], one["same_as"]) for one in record["candidates"]]
    assert states[:3] == [("raced", None), ("raced", None), ("merged", 1)]
    assert [state for state, _ in states[3:]] == ["rejected", "raced", "rejected"]
    assert (record["verified"], record["winner"], record["typical"]) == (True, 2, [1])
    assert record["gain_percent"]["value"] == pytest.approx(20, abs=0.1)
    assert record["time_ms"]["value"] == pytest.approx(0.8, rel=0.01)
    assert str(model.parent) not in lock.read_text()
    assert not list(lock.parent.glob("*.search"))


def test_the_typical_time_of_two_builds_is_between_theirs(tmp_path):
    luck = {"tactic": 1, "ms": 0.8}, {"tactic": 2, "ms": 1.2}
    _, record = tensorrt_lock(tmp_path, *luck, flags=("--builds", 2))
    assert (record["winner"], record["typical"]) == (1, [1, 2])
    assert record["gain_percent"]["value"] == pytest.approx(20, abs=0.1)


def test_a_search_on_a_shared_gpu_warns(raced, tmp_path):
    env = lucky_tensorrt(tmp_path) | {"STANDIN_USERS": "1"}
    arguments = (models.ones(tmp_path), "--lock", tmp_path / "m.lock", "--builds", 1)
    assert "gpu-shared" in finding_ids(as_json("lock", *arguments, *RACE, env=env))
    assert "gpu-shared" not in finding_ids(raced[1])


def test_other_commands_run_the_locked_build(raced, tmp_path):
    (model, *lock), env = raced[0], lucky_tensorrt(tmp_path)
    bench = as_json("bench", model, *lock, *QUICK, "--pipelined", env=env)
    assert bench["estimates"]["compute_ms"]["value"] == pytest.approx(0.8, rel=0.01)
    assert (bench["build"]["lock"], bench["build"]["loop"]["regime"]) == (str(lock[1]), "pipelined")
    assert as_json("variance", model, *lock, "--builds", 2, *QUICK, env=env)["variants"] == 1
    free = lucky_tensorrt(tmp_path, {"tactic": 1}, {"tactic": 2})
    assert "steadyrt lock" in steadyrt("variance", model, "--builds", 2, *QUICK, env=free).stdout
    levels = as_json("determinism", model, *lock, "--levels", "build", "--builds", 2, env=env)
    assert levels["levels"]["build"]["exact"]
    sides = (model, shlex.join(map(str, (model, *lock))))
    ratio = as_json("compare", *sides, "--builds", 2, *RACE, env=env)["ratio"]
    assert ratio["value"] == pytest.approx(0.8, rel=0.01)


@pytest.mark.parametrize("version", ["8.6.1", "10.3.0", "11.0.0"])
@pytest.mark.parametrize("fault", ["leaks", "misses"])
def test_a_cache_that_does_not_hold_exits_1_and_names_the_layer(tmp_path, version, fault):
    arguments, _ = tensorrt_lock(tmp_path, {"tactic": 1}, version=version, flags=("--builds", 1))
    env = lucky_tensorrt(tmp_path, *[{"tactic": 7, fault: True}] * 2, version=version)
    engine = tmp_path / "m.engine"
    record = as_json("build", *arguments, "--save-engine", engine, env=env, status=1)
    assert (record["verified"], record["changed_outputs"]) == (False, ["output"])
    assert [change["layer"] for change in record["changed"]] == ["conv"]
    assert "lock-leaked" in finding_ids(record)
    assert not engine.exists()


def test_bench_does_not_time_a_rebuild_that_is_not_the_locked_one(raced, tmp_path):
    env = lucky_tensorrt(tmp_path, {"tactic": 7, "leaks": True})
    assert "differ in conv" in steadyrt("bench", *raced[0], *QUICK, env=env, status=1).stderr


def test_a_winner_that_cannot_be_made_again_gives_way(tmp_path):
    luck = {"tactic": 1, "ms": 0.5}, {"tactic": 2}, {"tactic": 7, "leaks": True}
    _, record = tensorrt_lock(tmp_path, *luck, flags=("--builds", 2))
    assert (record["winner"], record["candidates"][0]["state"]) == (2, "rejected")
    assert "lock-unreliable" in finding_ids(record)


def test_no_lock_is_written_for_builds_that_are_all_wrong_unless_the_error_is_accepted(tmp_path):
    wrong = {"tactic": 1, "error": 0.5}
    (*_, lock), record = tensorrt_lock(tmp_path, wrong, flags=("--builds", 1), status=1)
    assert (record["verified"], lock.exists()) == (False, False)
    assert "nothing-locked" in finding_ids(record)
    assert tensorrt_lock(tmp_path, wrong, flags=("--builds", 1, "--atol", 0.6))[1]["verified"]


def test_another_gpu_or_version_is_refused_unbuilt_and_the_command_given_adds_it(tmp_path):
    arguments, _ = tensorrt_lock(tmp_path, {"tactic": 1}, flags=("--builds", 1))
    for change in ({"STANDIN_TENSORRT": "10.8.0"}, {"STANDIN_GPU": "L4"}):
        env = lucky_tensorrt(tmp_path, {"tactic": 5}) | change
        said = steadyrt("build", *arguments, env=env, status=2).stderr
        assert "TensorRT 10.3.0 on Stand-in GPU" in said
        assert json.loads((tmp_path / "luck.json").read_text()) == [{"tactic": 5}]
    steadyrt(*shlex.split(said.partition("To add this device: steadyrt")[2]), *QUICK, env=env)
    for gpu, tactic in (("L4", 5), ("Stand-in GPU", 1)):
        steadyrt("build", *arguments, "-o", tmp_path / "r.json", env=env | {"STANDIN_GPU": gpu})
        assert hex(tactic) in api.load(tmp_path / "r.json").build.layer_info


def test_a_gpu_build_comes_before_the_cpus_and_an_unknown_gpu_does_not_fall_back(tmp_path):
    (model, _, lock), _ = tensorrt_lock(tmp_path, {"tactic": 1}, flags=("--builds", 1))
    api.lock(model, lock=lock, **ONE)
    arguments, env = ("build", model, "--lock", lock), lucky_tensorrt(tmp_path)
    assert as_json(*arguments, env=env)["build"]["backend"] == "tensorrt"
    env |= {"STANDIN_GPU": "L4"}
    steadyrt(*arguments, env=env, status=2)
    assert as_json(*arguments, "--backend", "onnxruntime", env=env)["verified"]
    too_old = lucky_tensorrt(tmp_path, version="7.2.3")
    assert "--backend onnxruntime" in steadyrt(*arguments, env=too_old, status=2).stderr


def test_an_interrupted_search_goes_on_from_its_candidates(tmp_path):
    arguments = ("lock", models.ones(tmp_path), "--lock", tmp_path / "m.lock", "--builds", 3, *RACE)
    env = lucky_tensorrt(tmp_path, {"tactic": 1, "ms": 0.5}, {"tactic": 2}, {"tactic": 3})
    with started(*arguments, env=env) as run:
        next(line for line in run.stderr if "candidate 3" in line)
        run.send_signal(signal.SIGTERM)
        assert "continues from" in run.stderr.read()
    assert (run.returncode, (tmp_path / "m.lock").exists()) == (130, False)
    record = as_json(*arguments, env=lucky_tensorrt(tmp_path, {"tactic": 4}))
    assert (record["resumed"], len(record["candidates"]), record["winner"]) == (2, 3, 1)
    assert record["time_ms"]["value"] == pytest.approx(0.5, rel=0.01)


def test_a_grid_of_builder_options_and_the_users_cache_left_alone(tmp_path):
    (cache := tmp_path / "own.cache").write_text("ptrt own")
    flags = ("--grid", "fp16=on,off", "--builds", 1, "--timing-cache", cache)
    (*_, lock), record = tensorrt_lock(tmp_path, {"tactic": 1}, {"tactic": 2}, flags=flags)
    assert [one["flags"] for one in record["candidates"]] == ["", "--fp16"]
    assert record["gain_percent"]["value"] == pytest.approx(50, abs=0.1)
    assert json.loads(lock.read_text())["entries"][0]["options"] == {
        "backend": "tensorrt",
        "fp16": True,
    }
    assert cache.read_text() == "ptrt own"


def test_on_the_cpu_options_are_raced_and_a_session_is_handed_over(tmp_path):
    model, lock = faults.planted(tmp_path, faults.none), tmp_path / "m.lock"
    search = api.lock(model, lock=lock, shapes="x:3x32", output=tmp_path / "search.json", **CPU)
    assert len(search.candidates) >= 2
    assert None not in (search.options.threads, search.options.optimization_level)
    assert api.to_text(api.load(tmp_path / "search.json")) == api.to_text(search)

    record = api.build(model, lock=lock)
    assert (record.verified, record.same_bits, record.engine) == (True, True, None)
    assert record.session.get_session_options().intra_op_num_threads == search.options.threads
    assert record.session.run(None, {"x": np.zeros((3, 32), "f4")})[0].shape == (3, 32)
    for keywords, words in (
        ({"threads": 77}, "sets --threads"),
        ({"shapes": "x:1x32"}, "sets --shapes"),
    ):
        with pytest.raises(api.InputError, match=words):
            api.bench(model, lock=lock, **keywords)
    with pytest.raises(api.InputError, match="is an input too"):
        api.build(model, lock=lock, output=lock)
    with pytest.raises(api.InputError, match="makes no engine"):
        api.build(model, lock=lock, save_engine=tmp_path / "m.engine")


def test_another_model_is_refused_and_replaces_a_lock_only_on_request(tmp_path):
    lock = tmp_path / "m.lock"
    api.lock(models.dense(tmp_path), lock=lock, **ONE)
    before, other = lock.read_bytes(), models.ones(tmp_path)
    for command in (lambda: api.build(other, lock=lock), lambda: api.lock(other, lock=lock, **ONE)):
        with pytest.raises(api.InputError, match=r"another model.*--update"):
            command()
    assert lock.read_bytes() == before
    api.lock(other, lock=lock, replace=True, **ONE)
    assert api.build(other, lock=lock, load=False).verified


def test_the_users_values_stay_out_of_the_lock_and_are_asked_for_again(tmp_path, rng):
    model, lock, values = models.dense(tmp_path), tmp_path / "m.lock", rng.random((2, 4))
    api.lock(model, lock=lock, inputs=values, **ONE)
    assert api.build(model, lock=lock, inputs=values).same_bits
    with pytest.raises(api.InputError, match="Pass them again"):
        api.bench(model, lock=lock)
    for inputs, words in ((-values, "other input"), (values[:1], "shapes")):
        with pytest.raises(api.InputError, match=words):
            api.build(model, lock=lock, inputs=inputs)
    # The lock's probe verifies the bits, whatever the values that are timed.
    assert "bits-not-verified" not in ids(
        api.bench(model, lock=lock, inputs=-values, runs=1, run_time=0.05)
    )


def test_outputs_that_change_by_call_are_not_claimed_as_verified(tmp_path):
    model, lock = faults.planted(tmp_path, faults.random), tmp_path / "m.lock"
    with pytest.raises(api.InputError, match="no rebuild could be verified"):
        api.lock(model, lock=lock, reference=False, **ONE)
    assert not lock.exists()


@pytest.mark.preload("torch._inductor.compile_fx")
@pytest.mark.slow
def test_inductors_template_is_replayed_without_timing(tmp_path):
    torch = pytest.importorskip("torch")
    model, lock = f"{FACTORIES}:products", tmp_path / "m.lock"
    options = {"compile": "max-autotune", "provider": "cpu", "reference": False}
    search = api.lock(model, lock=lock, builds=1, runs=1, run_time=0.05, **options)
    assert (search.rebuild.same_tactics, search.rebuild.timed, search.rebuild.misses) == (
        True,
        0,
        [],
    )
    assert "template bmm" in lock.read_text()

    state, ones = torch.get_rng_state(), torch.ones(4, 64, 64)
    module = api.build(model, lock=lock).module
    assert module(ones, ones.clone()).eq(64).all()
    assert torch.is_grad_enabled()
    assert torch.equal(torch.get_rng_state(), state)
    with pytest.raises(Exception, match="nobody has verified"):
        module(ones[:2], ones[:2])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--cudnn-benchmark",), "lock --compile max-autotune"),
        (("--grid", "threads"), "NAME=VALUE"),
        (("--grid", "thread=1"), "Did you mean 'threads'"),
        (("--grid", "threads=0"), "--threads cannot be 0"),
        (("--grid", "threads="), "--threads cannot be"),
        (("--grid", "seed=1,2"), "cannot vary --seed"),
        (("--grid", "threads=" + ",".join(map(str, range(1, 99)))), "at most 64"),
        (("--provider-options", "trt_engine_cache_path=x"), "cannot contain"),
        (("--no-reference", "--atol", 1), "no effect"),
    ],
)
def test_what_cannot_be_locked_is_refused(tmp_path, flags, words):
    done = steadyrt("lock", "demo:tiny", "--lock", tmp_path / "m.lock", *flags, status=2)
    assert words in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_file_that_is_no_lock_is_never_overwritten(tmp_path):
    (path := tmp_path / "poetry.lock").write_text("# mine\n")
    steadyrt("lock", "demo:tiny", "--lock", path, "--replace", status=2)
    assert path.read_text() == "# mine\n"


def test_graph_timing_is_asked_of_the_second_build_and_applies_only_to_inductor(
    tmp_path, monkeypatch
):
    asked, build = [], CandidateBuilder.build

    def spy(*arguments, graph_timing):
        asked.append(graph_timing)
        return build(*arguments, graph_timing=graph_timing)

    monkeypatch.setattr(CandidateBuilder, "build", spy)
    record = api.lock("demo:tiny", lock=tmp_path / "m.lock", builds=3, **ONE)
    assert asked == [False, True, False]
    assert not any(one.graph_timing for one in record.candidates)
