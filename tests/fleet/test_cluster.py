"""`--scheduler`, on a real Dask cluster."""

import json
import os
import shutil
import socket
import stat
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import models
import numpy as np
import psutil
import pytest
from command import as_json, environment, finding_ids, started, steadyrt
from gpus import TENSORRT, TIMED, only, users_of, with_gpus
from loopback import Cluster, disturbed, kill_tree, wait_until

import steadyrt as api
from steadyrt.fleet import cluster as client_side
from steadyrt.fleet.device_slots import list_slots
from steadyrt.fleet.devices import WorkerLost
from steadyrt.runner.supervisor import Watch

pytestmark = [pytest.mark.preload("distributed"), pytest.mark.slow]
FACTORIES = Path(__file__).parents[1] / "torch_factories.py"
EACH_ITS_OWN = [{"tactic": n, "ms": 1 + n / 10} for n in range(1, 60)]


@pytest.fixture
def cluster(tmp_path):
    (folder := tmp_path / "cluster").mkdir()
    with Cluster(folder) as started:
        yield started


def two_workers(cluster, folder, luck=()):
    env = with_gpus(folder, [{}, {}], luck)
    return [cluster.add_worker(only(env, gpu)) for gpu in (0, 1)]


def spread(command, folder, cluster, *flags):
    return (command, models.ones(folder), "--scheduler", cluster.address, *flags)


def runs_on(record, gpu):
    own = (build for build in record.builds if build.place.name.endswith(f"GPU {gpu}"))
    return [run.measured for build in own for run in build.runs]


@pytest.mark.real_processes
def test_a_killed_worker_keeps_its_runs_and_none_counts_twice(cluster, tmp_path):
    _, victim = two_workers(cluster, tmp_path, EACH_ITS_OWN)
    flags = ("--builds", 8, "--runs", 2, "-o", tmp_path / "v.json")
    arguments = spread("variance", tmp_path, cluster, *TIMED, *flags)
    found = disturbed(arguments, "GPU 1: run 3 of", partial(kill_tree, victim.pid))
    assert "worker-lost" in finding_ids(found)

    record = api.load(tmp_path / "v.json")
    assert [build.name for build in record.builds] == [f"build {n}" for n in range(1, 9)]
    assert record.variants == 8
    kept, others = runs_on(record, 1), runs_on(record, 0)
    assert 2 <= len(kept) < 8
    survivors = sum(build.place.name.endswith("GPU 0") for build in record.builds)
    assert len(others) == 2 * survivors
    assert len({run.samples.start_ms.tobytes() for run in kept + others}) == len(kept + others)
    assert len({run.source for run in kept + others}) == len(kept + others)


@pytest.mark.real_processes
def test_a_search_that_loses_a_worker_makes_each_build_once(cluster, tmp_path):
    _, victim = two_workers(cluster, tmp_path, EACH_ITS_OWN)
    flags = ("--lock", tmp_path / "m.lock", "--builds", 7, "--runs", 1, "--no-reference")
    arguments = spread("lock", tmp_path, cluster, *TIMED, *flags)

    def kill_after_its_first_build():
        # Its jobs: to read the model, a build that finishes, and one that does not.
        wait_until(lambda: len(set(users_of(tmp_path, 1))) >= 3, "A second build")
        kill_tree(victim.pid)

    record = disturbed(arguments, "GPU 1: building", kill_after_its_first_build)
    assert (record["verified"], len(record["places"])) == (True, 2)
    assert "worker-lost" in finding_ids(record)
    assert [(one["number"], one["state"]) for one in record["candidates"]] == [
        (number, "raced") for number in range(1, 8)
    ]
    unused = len(json.loads((tmp_path / "luck.json").read_text()))
    # Each candidate is built free, and again for the race; the winner once more; and one was lost.
    assert len(EACH_ITS_OWN) - unused <= 7 + 7 + 1 + 1


@pytest.mark.real_processes
def test_a_race_goes_on_from_its_rounds_on_another_device(cluster, tmp_path):
    racer, _ = two_workers(cluster, tmp_path, EACH_ITS_OWN)
    flags = ("--lock", tmp_path / "m.lock", "--builds", 3, "--runs", 2, "--no-reference")
    arguments = spread("lock", tmp_path, cluster, *TIMED, *flags)
    record = disturbed(arguments, "GPU 0: measuring the winner", partial(kill_tree, racer.pid))
    assert (record["verified"], record["winner"], len(record["candidates"])) == (True, 1, 3)
    assert record["places"][0]["name"].endswith("GPU 1")


@pytest.mark.real_processes
def test_another_device_takes_over_the_levels_of_a_lost_one(cluster, tmp_path):
    lead, _ = two_workers(cluster, tmp_path)
    flags = ("--calls", 5, "--samples", 1, "--runs", 3, "--levels", "process,concurrency")
    arguments = spread("determinism", tmp_path, cluster, *TENSORRT, *flags, "--no-reference")
    record = disturbed(arguments, "GPU 0: process", partial(kill_tree, lead.pid))
    levels = record["levels"]
    assert (levels["machine"]["exact"], levels["machine"]["tries"]) == (True, 1)
    assert levels["concurrency"]["exact"]
    assert levels["process"]["tries"] in (2, 3)
    assert "worker-lost" in finding_ids(record)


@pytest.mark.real_processes
def test_a_worker_that_its_nanny_restarts_takes_its_device_back(cluster, tmp_path):
    nanny = cluster.add_worker(with_gpus(tmp_path, [{}]), nanny=True)

    def kill_the_worker():
        (worker,) = (p for p in psutil.Process(nanny.pid).children() if p.children())
        worker.kill()

    arguments = spread("variance", tmp_path, cluster, *TIMED, "--builds", 3, "--runs", 1)
    record = disturbed(arguments, "build 2 of", kill_the_worker)
    assert [len(build["runs"]) for build in record["builds"]] == [1, 1, 1]
    assert "worker-lost" in finding_ids(record)
    assert "OMP_NUM_THREADS" not in record["environment"]["variables"].keys() - os.environ.keys()


def test_without_its_scheduler_it_ends_with_what_was_finished(cluster, tmp_path):
    cluster.add_worker(with_gpus(tmp_path, [{}]))
    arguments = spread("variance", tmp_path, cluster, *TIMED, "--builds", 2, "--runs", 30)
    record = disturbed(arguments, "run 2 of", cluster.scheduler.kill, status=3)
    assert {"worker-lost", "run-failed"} <= finding_ids(record)
    assert record["builds"]


@pytest.mark.real_processes
def test_the_job_of_a_killed_command_ends(cluster, tmp_path):
    cluster.add_worker(with_gpus(tmp_path, [{}]))
    arguments = spread("variance", tmp_path, cluster, *TIMED, "--builds", 1, "--runs", 10_000)
    with started(*arguments) as client:
        next(line for line in client.stderr if "run 2 of" in line)
        job = int(users_of(tmp_path, 0)[-1])
        assert psutil.pid_exists(job)
        client.kill()
    wait_until(lambda: not psutil.pid_exists(job), "The job's end")


class FromAnotherNumpy:
    def __reduce__(self):
        return import_module, ("numpy._of_another_version",)


def test_a_job_that_cannot_start_says_why(cluster, monkeypatch):
    cluster.add_worker(environment())
    with client_side.connect(cluster.address) as connected:
        executor = connected.executor(*connected.addresses())
        run = partial(executor.run, what="The job", watch=Watch(60))
        assert run(list_slots)
        with pytest.raises(api.RunError, match="same versions of Python, NumPy and msgspec"):
            run(FromAnotherNumpy())

        # As when Dask gives a dead worker's task to its successor at the same address.
        monkeypatch.setattr(executor, "_info", executor._info._replace(id="the dead worker"))
        with pytest.raises(WorkerLost, match="restarted"):
            run(list_slots)

        other_task = connected.client.submit(time.sleep, 60)
        wait_until(lambda: other_task.key in str(connected.client.call_stack()), "Its start")
        monkeypatch.setattr(client_side, "SILENCE_LIMIT_S", 4)
        with pytest.raises(WorkerLost, match="busy with other tasks"):
            run(list_slots)


def test_one_worker_keeps_all_its_gpus_busy(cluster, tmp_path):
    cluster.add_worker(with_gpus(tmp_path, [{}, {}]))
    done = steadyrt(*spread("variance", tmp_path, cluster, *TIMED, "--builds", 4, "--runs", 3))
    lines = [line.partition(" ")[2] for line in done.stderr.splitlines()]
    for one, other in ((0, 1), (1, 0)):
        assert lines.index(f"GPU {one}: run 1 of 6") < lines.index(f"GPU {other}: run 6 of 6")


def test_a_model_travels_once_with_its_weights_and_again_when_it_changes(cluster, tmp_path):
    cores = sorted(os.sched_getaffinity(0))[:2]
    for core in cores:
        cluster.add_worker(environment(), core=core)
    model = models.with_external_data(tmp_path)
    flags = ("--scheduler", cluster.address, "--backend", "onnxruntime", "--levels", "call")
    arguments = ("determinism", model, *flags, "--calls", 2, "--no-reference", "--json")
    first, second = steadyrt(*arguments), steadyrt(*arguments)
    assert (first.stderr.count("sending"), second.stderr.count("sending")) == (len(cores), 0)
    record = json.loads(second.stdout)
    assert record["model"]["name"] == str(model)
    assert str(cluster.folder) not in second.stdout
    assert record["levels"]["machine"]["exact"] is (True if len(cores) > 1 else None)

    weights = next(p for p in cluster.stored("*") if p.name != model.name).name
    (model.parent / weights).write_bytes(bytes((model.parent / weights).stat().st_size))
    assert "sending" in steadyrt(*arguments).stderr
    assert len(cluster.stored(weights)) == 2 * len(cores)


@pytest.mark.preload("torch._dynamo")
def test_the_first_layer_that_differs_between_machines_is_found(cluster, tmp_path):
    pytest.importorskip("torch")
    if len(cores := sorted(os.sched_getaffinity(0))) < 2:
        pytest.skip("needs two cores")
    for core, nudge in zip(cores, ("0", "1e-6"), strict=False):
        cluster.add_worker(environment(NUDGE=nudge), core=core)
    flags = ("--scheduler", cluster.address, "--provider", "cpu", "--levels", "call", "--calls", 2)
    record = as_json("determinism", f"{FACTORIES}:nudged_by_its_machine", *flags, "--no-reference")
    machine = record["levels"]["machine"]
    assert (machine["exact"], machine["size"]) == (False, "rounding")
    assert machine["first_layer"].endswith("/add")


def test_two_workers_on_one_device_are_not_two_machines(cluster, tmp_path):
    for _ in range(2):
        cluster.add_worker(with_gpus(tmp_path, [{}]))
    flags = ("--levels", "call", "--calls", 2, "--no-reference")
    record = as_json(*spread("determinism", tmp_path, cluster, *TENSORRT, *flags))
    assert (len(record["devices"]), record["levels"]["machine"]["exact"]) == (1, None)
    assert "device-shared" in finding_ids(record)


@pytest.mark.real_processes
def test_a_worker_with_other_code_is_left_out(cluster, tmp_path):
    arguments = spread("variance", tmp_path, cluster, *TIMED, "--builds", 2, "--runs", 1)
    assert "no workers" in steadyrt(*arguments, status=2).stderr
    other = shutil.copytree(Path(api.__file__).parent, tmp_path / "other" / "steadyrt")
    (other / "newer.py").write_text("# A later release.\n")
    cluster.add_worker(environment() | {"PYTHONPATH": str(other.parent)})
    assert "Install the same" in " ".join(steadyrt(*arguments, status=2).stderr.split())
    (other / "newer.py").unlink()  # The worker has loaded the other code, whatever is there now.
    cluster.add_worker(with_gpus(tmp_path, [{}]))
    assert "device-left-out" in finding_ids(record := as_json(*arguments))
    assert "restart the worker" in str(record["findings"])


def test_workers_keep_the_model_private_and_no_inputs(cluster, tmp_path):
    cluster.add_worker(environment())
    np.save(tmp_path / "secret.npy", np.ones(4, np.float32))
    flags = ("--backend", "onnxruntime", "--inputs", tmp_path / "secret.npy")
    arguments = spread("determinism", tmp_path, cluster, *flags, "--no-reference")
    record = steadyrt(*arguments, "--levels", "call", "--json").stdout
    (model,) = cluster.stored("*")
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (model, *model.parents[:2])]
    assert (model.name, modes) == ("ones.onnx", [0o600, 0o700, 0o700])
    assert list(model.parents[1].iterdir()) == [model.parent]
    assert json.loads(record)["devices"][0]["place"]["host"] == "host1"
    assert f'"{socket.gethostname()}' not in record

    with started(*arguments, "--runs", 10_000) as client:
        wait_until(lambda: cluster.stored("*/secret.npy"), "The inputs' arrival")
        client.kill()
    wait_until(lambda: not cluster.stored("*/secret.npy"), "The inputs' removal")


def test_a_worker_that_cannot_store_the_model_leaves_the_gate_undecided(cluster, tmp_path):
    two_workers(cluster, tmp_path)
    (cluster.folder / "cache2").write_text("A file, where its folder should be.")
    flags = ("--levels", "call", "--calls", 2, "--no-reference", "--require", "all")
    record = as_json(*spread("determinism", tmp_path, cluster, *TENSORRT, *flags), status=4)
    (left_out,) = (one for one in record["findings"] if one["id"] == "device-left-out")
    assert left_out["message"].startswith("host1 GPU 1")
    assert "cannot store files" in left_out["message"]
    assert record["gate"]["undecided"] == ["call", "machine"]


def test_an_address_with_no_scheduler_is_bad_input(tmp_path):
    pytest.importorskip("distributed")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        done = steadyrt("variance", models.ones(tmp_path), "--scheduler", address, status=2)
    assert "No Dask scheduler answers" in done.stderr
