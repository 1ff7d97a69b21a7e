"""The fleet on a real GPU, with and without a cluster."""

import psutil
import pytest
from command import as_json, environment, finding_ids
from loopback import Cluster, disturbed

pytestmark = pytest.mark.gpu
# Timing the tactics of cuDNN too would make each build much longer.
MODEL = ("demo:cnn", "--backend", "tensorrt", "--tactic-sources=-CUDNN")


def test_one_gpu_is_found_and_held_against_itself():
    flags = ("--devices", "0", "--levels", "process", "--runs", 2, "--calls", 10)
    record = as_json("determinism", *MODEL, *flags)
    (device,) = record["devices"]
    assert record["build"]["device"]["name"] in device["place"]["kind"]
    assert record["levels"]["process"]["tries"] == 1
    assert record["levels"]["machine"]["exact"] is None


def test_a_cluster_locks_it_and_outlives_its_worker(tmp_path):
    lock, quick = ("--lock", tmp_path / "m.lock"), ("--runs", 1, "--run-time", 0.1)
    with Cluster(tmp_path) as cluster:
        nanny = cluster.add_worker(environment(), nanny=True)
        where = ("--scheduler", cluster.address, "--devices", "0")
        assert as_json("lock", *MODEL, *lock, *where, "--builds", 1, *quick)["verified"]

        def kill():
            (worker,) = (one for one in psutil.Process(nanny.pid).children() if one.children())
            worker.kill()

        arguments = ("variance", *MODEL, *lock, *where, "--builds", 2, *quick)
        record = disturbed(arguments, "run 2 of", kill)
    assert "worker-lost" in finding_ids(record)
    assert [len(build["runs"]) for build in record["builds"]] == [1, 1]
    assert record["builds"][0]["runs"][0]["measured"]["gpu"]["gpu_mhz"]["min"] > 100
