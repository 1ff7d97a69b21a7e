"""Whatever ends a measurement, the finished runs are kept and no process is left."""

import json
import signal
import time

import psutil
import pytest
from command import environment, finding_ids, started

from steadyrt import load

pytestmark = [pytest.mark.real_processes, pytest.mark.slow]


@pytest.fixture
def start(tmp_path):
    def begin(fault, in_run, *flags, command=("bench", "demo:tiny")):
        (tmp_path / "tmp").mkdir()
        env = environment(
            "faulty",
            FAULT=fault,
            FAULT_IN_RUN=str(in_run),
            PIDS=str(tmp_path / "pids"),
            TMPDIR=str(tmp_path / "tmp"),
        )
        arguments = (*command, "--backend", "faulty", "--runs", 4, "--run-time", 0.05)
        return started(*arguments, "--json", "-o", tmp_path / "record.json", *flags, env=env)

    return begin


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def pids(folder):
    path = folder / "pids"
    return [int(pid) for pid in path.read_text().split()] if path.exists() else []


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_two_runs_kept_and_nothing_left(folder, stdout):
    assert len(json.loads(stdout)["runs"]) == len(load(folder / "record.json").runs) == 2
    assert len(set(pids(folder))) == 6
    assert eventually(lambda: all(map(gone, pids(folder))))
    assert not list((folder / "tmp").glob("steadyrt*"))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("segfault", "SIGSEGV"),
        ("killed", "memory runs out"),
        ("exit", "status 7. Its last output: out of widgets"),
        ("exception", "ZeroDivisionError"),
        ("hang", "Run 3 hung"),
    ],
)
def test_a_failed_run(start, tmp_path, fault, cause):
    process = start(fault, 3, *(["--timeout", 6] if fault == "hang" else []))
    stdout, stderr = process.communicate(timeout=50)
    assert process.returncode == 3
    assert cause in stderr
    assert "Traceback" not in stderr
    assert "run-failed" in finding_ids(json.loads(stdout))
    assert_two_runs_kept_and_nothing_left(tmp_path, stdout)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt(start, tmp_path, signal_number):
    process = start("hang", 3)
    assert eventually(lambda: len(pids(tmp_path)) == 6)
    # An impatient user sends more, which fall into the clean-up.
    for _ in range(5):
        process.send_signal(signal_number)
        time.sleep(0.01)
    stdout, _ = process.communicate(timeout=30)
    assert process.returncode == 130
    assert json.loads(stdout)["stop"]["reason"] == "interrupted"
    assert_two_runs_kept_and_nothing_left(tmp_path, stdout)


def test_a_parent_that_is_killed_leaves_its_runs_and_no_stuck_worker(start, tmp_path):
    process = start("hang", 3)
    assert eventually(lambda: len(pids(tmp_path)) == 6)
    process.kill()
    process.communicate()
    record = load(tmp_path / "record.json")
    assert (len(record.runs), record.stop.reason) == (2, "interrupted")
    worker, its_child = pids(tmp_path)[-2:]
    assert eventually(lambda: gone(worker))
    psutil.Process(its_child).kill()
    assert eventually(lambda: not list((tmp_path / "tmp").glob("steadyrt*")))


def test_a_failure_in_the_first_run_writes_no_record_and_debug_shows_where(start, tmp_path):
    process = start("exception", 1, "--debug")
    stdout, stderr = process.communicate(timeout=30)
    assert process.returncode == 3
    assert "faulty_backend.py" in stderr
    assert finding_ids(json.loads(stdout)) == {"run-failed"}
    assert not (tmp_path / "record.json").exists()


COMPARE = ("compare", "demo:tiny", "demo:tiny")


def test_a_side_and_its_children_are_stopped_while_the_other_is_timed(start, tmp_path):
    process = start("note the others", 2, command=COMPARE)
    stdout, _ = process.communicate(timeout=60)
    assert json.loads(stdout)["design"] == "interleaved"
    assert (tmp_path / "others").read_text().split() == [psutil.STATUS_STOPPED] * 2


def test_sides_that_do_not_fit_together_alternate(start):
    stdout, _ = start("room for one", 0, command=COMPARE).communicate(timeout=60)
    record = json.loads(stdout)
    assert (record["design"], record["contrasts"][0]["units"]) == ("alternating", [4, 4])
    (finding,) = (finding for finding in record["findings"] if finding["id"] == "alternated")
    assert "Out of memory" in finding["message"]


def test_a_crash_in_a_round_keeps_the_whole_rounds_and_leaves_no_stopped_process(start, tmp_path):
    process = start("segfault", 6, command=COMPARE)
    _, stderr = process.communicate(timeout=60)
    assert process.returncode == 3
    assert "Run 3 of " in stderr
    assert load(tmp_path / "record.json").contrasts[0].units == (2, 2)
    assert eventually(lambda: all(map(gone, pids(tmp_path))))


def test_an_interrupted_variance_analyses_the_runs_that_it_has(start, tmp_path):
    process = start("hang", 6, command=("variance", "demo:tiny", "--builds", 2))
    assert eventually(lambda: len(pids(tmp_path)) == 12)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    record = load(tmp_path / "record.json")
    assert (process.returncode, record.stop.reason) == (130, "interrupted")
    assert sum(len(build.runs) for build in record.builds) == 5
    assert record.components.build.high
    assert not list((tmp_path / "tmp").glob("steadyrt*"))
