"""Do the commands work through this trtexec? `make conformance` tests the one on the PATH.

The same tests run against the stand-in of one version.
"""

import os
import sys

import pytest
from command import STANDINS, as_json, environment, finding_ids

from steadyrt.backends.cuda.driver import has_gpu
from steadyrt.backends.protocol import NotInstalled
from steadyrt.backends.trtexec.executable import find_trtexec

RUNS = ("--backend", "trtexec", "--runs", 2)
PARAMETERS = [
    pytest.param("installed", marks=pytest.mark.trtexec),
    pytest.param("8.5.3", marks=pytest.mark.slow),
]


@pytest.fixture(scope="module", params=PARAMETERS)
def locked(request, tmp_path_factory):
    """Returns a function that runs a command in a folder with model.lock and model.engine."""
    folder, env = tmp_path_factory.mktemp("trtexec"), environment()
    if request.param == "installed":
        try:
            find_trtexec(None)
        except NotInstalled as error:
            pytest.skip(str(error))
        if not has_gpu():
            pytest.skip("needs an NVIDIA GPU")
    else:
        path = [str(STANDINS / "trtexec"), os.path.dirname(sys.executable), env["PATH"]]  # noqa: PTH120
        env |= {"STANDIN_TRTEXEC": request.param, "PATH": os.pathsep.join(path)}
        env["STANDIN_TRTEXEC_CALLS"] = str(folder / "calls.json")

    def run(*arguments):
        return as_json(*arguments, env=env, cwd=folder)

    run("lock", "demo:cnn", "--lock", "model.lock", *RUNS, "--max-time", 1, "--builds", 2)
    run("build", "demo:cnn", "--lock", "model.lock", "--save-engine", "model.engine")
    return run


def test_every_rebuild_has_the_same_outputs_and_times_nothing(locked):
    for _ in range(2):
        record = locked("build", "demo:cnn", "--lock", "model.lock")
        assert record["same_bits"] or record["same_digits"]
        assert (record["changed"], record["misses"], record["timed"]) == ([], [], 0)


def test_the_engine_runs_as_a_graph_and_its_times_add_up(locked):
    record = locked("bench", "model.engine", *RUNS, "--run-time", 0.2, "--cuda-graph")
    means = {name: record["estimates"][f"{name}_ms"]["value"] for name in ("h2d", "compute", "d2h")}
    assert record["estimates"]["latency_ms"]["value"] == pytest.approx(
        sum(means.values()), rel=1e-3
    )
    assert "cuda-graph-failed" not in finding_ids(record)


def test_the_engine_gives_the_same_outputs_in_each_process(locked):
    assert locked("determinism", "model.engine", *RUNS)["levels"]["process"]["differing_tries"] == 0


def test_its_layers_are_timed(locked):
    (profile,) = locked("profile", "model.engine", *RUNS, "--run-time", 0.1)["profiles"]
    assert len(profile["layers"]) > 3
