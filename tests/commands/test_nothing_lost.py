"""Output flags destroy no file, and no fault of a stream or a disk loses a result."""

import json
import os
import shutil
import subprocess

import models
import pytest
from command import QUICK, as_json, command_line, finding_ids, lucky_tensorrt, steadyrt
from files import H200, RECORD_FORMAT_1, write_runs

import steadyrt as api

CPU = "--backend onnxruntime --threads 1"


@pytest.fixture
def folder(tmp_path, rng):
    write_runs(tmp_path / "runs", rng, [1.0, 1.01, 0.99])
    write_runs(tmp_path / "slow", rng, [2.0, 2.01, 1.99])
    models.dense(tmp_path).rename(tmp_path / "keep.onnx")
    for name in ("before.json.gz", "after.json.gz"):
        shutil.copy(RECORD_FORMAT_1, tmp_path / name)
    (tmp_path / "notes.md").write_text("### My notes\n")
    (tmp_path / "index.html").write_text("<!doctype html><title>Mine</title>")
    (tmp_path / "m.engine").write_bytes(b"ftrt and more")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "arguments",
    [
        "report --markdown before.json.gz after.json.gz",
        "report --csv before.json.gz after.json.gz",
        "report --html before.json.gz after.json.gz",
        "report -o before.json.gz after.json.gz",
        "report after.json.gz --markdown notes.md",
        "report after.json.gz --csv runs/run0.csv",
        "explain -o runs/run0.csv runs/run1.csv",
        "explain -o before.json.gz after.json.gz",
        "explain runs --html index.html",
        "compare -o before.json.gz runs slow",
        "warmup --from runs --export-trace keep.onnx",
        "bench demo:tiny -o keep.onnx",
        "bench demo:tiny --save-engine keep.onnx",
        "bench demo:tiny --save-timing-cache m.engine",
        "profile demo:tiny --export-profile before.json.gz",
        "trtexec --onnx=demo:tiny --exportTimes=keep.onnx",
        "determinism demo:tiny --save-fingerprint before.json.gz",
        "lock demo:tiny --lock m.lock -o keep.onnx",
        "doctor -o notes.md",
    ],
)
def test_a_file_of_another_kind_is_refused_before_any_work(folder, arguments):
    before = contents(folder)
    done = steadyrt(*arguments.split(), cwd=folder, status=2)
    assert done.stderr.startswith("error:")
    assert "would be overwritten" in done.stderr
    assert contents(folder) == before


def test_save_replaces_a_record_of_any_command(folder):
    api.save(api.explain(folder / "runs"), folder / "before.json.gz")
    assert api.load(folder / "before.json.gz").runs[0].formats == ["table"]


def test_python_keeps_such_a_file_too(folder):
    before, record = contents(folder), api.load(RECORD_FORMAT_1)
    with pytest.raises(api.InputError, match="is not a record of steadyrt bench"):
        api.save(record, folder / "keep.onnx")
    with pytest.raises(api.InputError, match="is not a Markdown report"):
        api.report(record, html=folder / "new.html", markdown=folder / "before.json.gz")
    with pytest.raises(api.InputError, match="is not a file of trtexec's times"):
        api.trtexec(["--onnx=demo:tiny", f"--exportTimes={folder / 'keep.onnx'}"])
    assert contents(folder) == before


@pytest.mark.parametrize(
    "arguments",
    [
        "report after.json.gz --markdown a --csv b --html c -o d",
        "warmup --from runs --export-trace a -o b.gz",
        "trtexec --onnx=keep.onnx --duration=0 --warmUp=0 --saveEngine=a --exportTimes=b "
        "--exportProfile=c --exportLayerInfo=d --timingCacheFile=e -o f",
    ],
    ids=lambda arguments: arguments.split()[0],
)
def test_a_command_replaces_an_empty_file_and_its_own(folder, arguments):
    env = lucky_tensorrt(folder, {}, {})
    (folder / "a").touch()
    for _ in range(2):
        steadyrt(*arguments.split(), cwd=folder, env=env)
        assert (folder / "a").stat().st_size


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
@pytest.mark.parametrize(
    "arguments",
    [
        f"bench demo:tiny {CPU} {' '.join(QUICK)} -o",
        "variance --from runs -o",
        "compare runs slow -o",
        "explain runs -o",
        "warmup --from runs --export-trace",
    ],
    ids=lambda arguments: arguments.split()[0],
)
def test_a_full_disk_does_not_lose_the_result(folder, arguments):
    done = steadyrt(*arguments.split(), "/dev/full", "--json", cwd=folder, status=2)
    assert json.loads(done.stdout)["kind"] == arguments.split()[0]
    assert "No space left" in done.stderr


@pytest.mark.parametrize("flag", ["-o", "--html"])
def test_a_name_that_is_too_long_is_bad_input(flag):
    assert "too long" in steadyrt("bench", "demo:tiny", flag, "n" * 300, status=2).stderr


@pytest.mark.parametrize(
    "arguments",
    ["bench demo:tiny --runs=x", "bench demo:tiny --bogus", "bench", "bnech", "--bogus"],
)
def test_a_usage_error_is_json_too(arguments):
    assert finding_ids(as_json(*arguments.split(), status=2)) == {"bad-input"}


@pytest.mark.parametrize(("sides", "status"), [(("runs", "slow"), 1), (("slow", "runs"), 0)])
def test_a_closed_pipe_leaves_the_gates_exit_code(folder, sides, status):
    reader, writer = os.pipe()
    os.close(reader)
    line = command_line("compare", *sides, "--fail-if-slower", "2%", "-o", "r.json")
    done = subprocess.run(line, cwd=folder, stdout=writer, stderr=writer)
    os.close(writer)
    assert (done.returncode, api.load(folder / "r.json").gate.passed) == (status, not status)


@pytest.mark.parametrize(
    ("rest", "status", "key"),
    [("- <&-", 2, "findings"), ("missing 2>&-", 2, "findings"), ("trtexec.log 2>&-", 0, "runs")],
)
def test_a_closed_stream_leaves_one_json_object(rest, status, key):
    line = ["sh", "-c", f'exec "$@" {rest}', "sh", *command_line("explain", "--json")]
    done = subprocess.run(line, cwd=H200, capture_output=True)
    assert (done.returncode, bool(json.loads(done.stdout)[key])) == (status, True)
