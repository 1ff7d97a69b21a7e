"""Runs in files count together only where they are runs of one thing."""

import files
import numpy as np
import pytest
from files import RECORD_FORMAT_1, ids, words, write_runs
from msgspec import structs

import steadyrt as api


def write_logs(folder, rng, *flags, lines=(), status="PASSED"):
    folder.mkdir(exist_ok=True)
    for number, own in enumerate(flags):
        summary = files.summary(rng.normal(1, 0.005, 200))
        text = files.log(*lines, summary, flags=own, status=status)
        (folder / f"{status}{number}.log").write_text(text)
    return folder


@pytest.mark.parametrize(
    ("first", "later", "cause"),
    [
        ("--loadEngine=1/m.engine", "--loadEngine=2/m.engine", "engine"),
        ("--onnx=m.onnx", "--loadEngine=m.engine", "engine"),
        ("--onnx=m.onnx", "--onnx=m.onnx --fp16", "precision flags"),
        ("--onnx=m.onnx", "--onnx=n.onnx", "model"),
        ("--loadEngine=m.engine", "--loadEngine=m.engine --useCudaGraph", "CUDA graph"),
    ],
)
def test_warmup_refuses_runs_of_different_things(tmp_path, rng, first, later, cause):
    with pytest.raises(api.InputError, match=f"not one series. They differ in {cause} "):
        api.warmup(from_=write_logs(tmp_path, rng, first, later, later))


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("--onnx=m.onnx --fp16 --saveEngine=./m.engine", "--loadEngine=/data/m.engine"),
        ("--onnx=m.onnx --saveEngine=1.engine", "--onnx=m.onnx --saveEngine=2.engine"),
    ],
)
def test_warmup_takes_one_engine_in_any_spelling_and_one_repeated_command(
    tmp_path, rng, first, later
):
    assert api.warmup(from_=write_logs(tmp_path, rng, first, later, later)).settles_at_run == 1


def test_a_shells_order_is_undone_and_the_users_own_is_kept(tmp_path, rng):
    paths = sorted(write_runs(tmp_path, rng, [2, 1.6, 1.3] + [1] * 9).iterdir(), key=str)
    assert api.warmup(from_=paths).settles_at_run == 4
    own = [tmp_path / f"run{number}.csv" for number in (2, 1, 0)]
    assert [run.source for run in api.warmup(from_=own).runs] == list(map(str, own))


@pytest.mark.parametrize(
    ("slow_runs", "factor", "counts"), [(1, 1.008, False), (1, 1.2, True), (2, 1.008, True)]
)
def test_a_slight_start_is_a_warm_up_only_if_it_recurs(tmp_path, rng, slow_runs, factor, counts):
    for number in range(2):
        times = rng.normal(1, 0.0005, 1000)
        times[:20] *= factor if number < slow_runs else 1
        (tmp_path / f"{number}.json").write_text(files.trace(times, start=200))
    record = api.warmup(from_=tmp_path)
    assert record.runs[0].steady_state.verdict == "warmup"
    assert ("Warm up for" in words(record), record.warmup_ms > 300) == (counts, counts)


def test_a_stray_number_beside_logs_is_no_run(tmp_path, rng):
    write_logs(tmp_path, rng, *["--loadEngine=m.engine"] * 3)
    (tmp_path / "0-seed.txt").write_text("3\n")
    (build,) = api.variance(from_=tmp_path, unit="ms").builds
    record = api.warmup(from_=tmp_path, unit="ms")
    assert (len(build.runs), len(record.runs), record.settles_at_run) == (3, 3, 1)
    assert "runs-left-out" in ids(record)


def test_each_engine_in_one_folder_is_a_build(tmp_path, rng):
    loaded = write_logs(tmp_path / "a", rng, *(f"--loadEngine={name}.engine" for name in "xyxy"))
    builds = api.variance(from_=loaded).builds
    assert [(b.name, len(b.runs)) for b in builds] == [("x.engine", 2), ("y.engine", 2)]
    built = write_logs(
        tmp_path / "b", rng, *["--onnx=m.onnx"] * 3, lines=["Engine built in 9 sec."]
    )
    assert [len(build.runs) for build in api.variance(from_=built).builds] == [1, 1, 1]


def test_records_of_rebuilt_engines_are_rebuilds_and_those_of_other_models_are_not(tmp_path):
    def saved(kind):
        record, folder = api.load(RECORD_FORMAT_1), tmp_path / kind
        folder.mkdir()
        for digit in "12":
            record.model = structs.replace(record.model, kind=kind, sha256=digit * 64)
            api.save(record, folder / f"{digit}.json")
        return folder

    assert "not-comparable" not in ids(api.variance(from_=saved("engine")))
    with pytest.raises(api.InputError, match="differ in model file"):
        api.variance(from_=saved("onnx"))


def test_a_side_whose_own_runs_differ_gets_no_verdict(tmp_path, rng):
    plain, graph = "--loadEngine=m.engine", "--loadEngine=m.engine --useCudaGraph"
    a = write_logs(tmp_path / "a", rng, plain, plain, plain, graph)
    b = write_logs(tmp_path / "b", rng, plain, graph, graph, graph)
    record = api.compare(a, b, fail_if_slower="5%")
    assert record.gate.passed is None
    assert "CUDA graph (off and on among the runs of A)" in words(record)
    assert api.compare(a, b, fail_if_slower="5%", allow="cuda-graph").gate.passed


def test_what_many_logs_say_alike_is_said_once(tmp_path, rng):
    flags = ["--loadEngine=m.engine"] * 3
    a, b = (write_logs(tmp_path / name, rng, *flags, lines=["[E] odd thing"]) for name in "ab")
    write_logs(b, np.random.default_rng(1), *flags, lines=["[E] no memory"], status="FAILED")
    said = words(api.compare(a, b))
    assert (said.count("odd thing"), said.count("no memory")) == (1, 1)
