"""Records for the tests of reports."""

import json

import numpy as np
from files import H200, RECORD_FORMAT_1
from msgspec import structs
from planted import back_to_back

import steadyrt
from steadyrt.analysis.run import analyse_run
from steadyrt.analysis.sampling.run_means import run_mean
from steadyrt.commands.variance.analysis import analyse_builds
from steadyrt.records.columns import Telemetry
from steadyrt.records.locking import Candidate
from steadyrt.records.machine import Place
from steadyrt.records.sampling import SampledBuild

RECORDINGS = [
    path for path in sorted(H200.parent.glob("h*/*-format-1.json.gz")) if "report" not in path.name
]
ODD_NAMES = [
    "<script>alert(1)</script>",
    "</svg><img src=x>&amp;",
    '"><b id=x>',
    "$x$ $\\nonsense{$",
    "a|b \\| `c` ``d",
    "@user #12 :smile:",
    "=1+cmd|x",
    "- [link](x) *a* _b_",
    "1. {{ 7*7 }}",
    "#010100",
    "卷积层 가",
    "bell\a\x1b[2J\nnext\u202e",
]
# The keys whose text comes from a user's files.
_NAMES = {"name", "source", "layer", "kernel", "model", "lock", "first_layer", "device", "output"}


def renamed(path, name, folder):
    """A recording in which all that a user named has `name` before it."""

    def walk(value, key=""):
        if isinstance(value, dict):
            return {
                k: part if k in ("gap", "options") else walk(part, k) for k, part in value.items()
            }
        if isinstance(value, list):
            return [walk(part, key) for part in value]
        return f"{name} {value}" if isinstance(value, str) and key in {*_NAMES, "nodes"} else value

    copy = folder / "renamed.json"
    steadyrt.save(steadyrt.load(path), copy)
    copy.write_text(
        json.dumps(walk(json.loads(copy.read_text())) | {"command": ["steadyrt", name]})
    )
    return steadyrt.load(copy)


def bench_of(*runs_ms, gpu_mhz=None):
    """A real record with these queries in place of its own. `gpu_mhz` is one for each query."""
    record = steadyrt.load(RECORD_FORMAT_1)
    record.runs = []
    for number, times in enumerate(runs_ms, 1):
        queries = back_to_back(np.asarray(times, dtype=float))
        clocks = None if gpu_mhz is None else Telemetry(time_ms=queries.start_ms, gpu_mhz=gpu_mhz)
        record.runs.append(analyse_run(f"run {number}", queries, clocks))
    return record


def fleet_variance(rng, **means_ms):
    """Three builds of two runs on each of these devices, which are of different kinds."""
    builds = []
    for device, mean_ms in means_ms.items():
        for _ in range(3):
            times = mean_ms * rng.normal(1, 0.01) * rng.normal(1, 0.01, (2, 200))
            runs = [run_mean(run, "latency") for run in bench_of(*times).runs]
            place = Place(device, "host", f"kind of {device}")
            builds.append(SampledBuild(name=f"build {len(builds) + 1}", runs=runs, place=place))
    return analyse_builds("model.onnx", builds, "latency", 0.01)


def grid_search(*flags, winner=None, **won):
    """A search from 2 threads at level 3, with a candidate for each set of flags. The last wins."""
    if not flags:
        level = "--optimization-level 2"
        flags = "", "--threads 1", level, f"{level} --threads 1"
        won = {"threads": 1, "optimization_level": 2}
    record = steadyrt.load(H200.parent / "cpu" / "lock-format-1.json.gz")
    record.own_options = structs.replace(record.options, threads=2)
    record.options, record.winner = structs.replace(record.own_options, **won), winner or len(flags)
    record.candidates = [
        Candidate(number=number, flags=own, state="raced", race_ms=10.0 - number, runs=1)
        for number, own in enumerate(flags, 1)
    ]
    record.rounds = [{one.number: one.race_ms for one in record.candidates}]
    return record
