"""Programs that fail, hang or break the rules of the cache, and commands that cannot run."""

import signal
import threading
import time
from pathlib import Path

import psutil
import pytest
from command import started

import steadyrt
from steadyrt.formats.lock_file import read_lock, write_lock
from steadyrt.processes import start_group

TIMES = "printf 'latency_ms\\n1.5\\n1.6\\n'"
KEEPS_CACHE = '[ -e "$STEADYRT_CACHE" ] || echo $n > "$STEADYRT_CACHE"'
OUTPUTS = 'cat "$STEADYRT_CACHE" > "$STEADYRT_OUTPUTS"'
GOOD = f"{KEEPS_CACHE}; {OUTPUTS}; {TIMES}"


def is_gone(name):
    pid = int(Path(name).read_text())
    for _ in range(200):
        if not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
            return True
        time.sleep(0.02)
    return False


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("exit 7", "exited with status 7"),
        ("kill -SEGV $$", "was killed by SIGSEGV"),
        ("exit 0", "reported no times"),
        ("setsid sleep 60 & echo $! > child; sleep 60", "hung"),
    ],
)
def test_a_failed_start_names_its_cause_and_keeps_the_earlier_runs(script, fault, said):
    body = f"sleep 60 & echo $! > child; [ $n = 3 ] && {{ echo out of cheese >&2; {fault}; }}"
    with pytest.raises(steadyrt.RunError, match=f"Run 3 failed.*{said}.*stderr: out of cheese"):
        steadyrt.bench(script(f"{body}; {TIMES}"), runs=5, timeout=1.5, output="a.json")
    assert len(steadyrt.load("a.json").runs) == 2
    assert is_gone("child")


def test_an_earlier_starts_times_are_not_read_again(script):
    with pytest.raises(steadyrt.RunError, match=r"Run 2 failed.*no times"):
        steadyrt.bench(script(f'[ $n = 2 ] || {TIMES} > "$STEADYRT_TIMES"'), runs=3)


@pytest.mark.real_processes
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_program_and_its_children_end_with_steadyrt(script, number):
    with started("bench", script("sleep 60 & echo $! > new; mv new child; wait")) as command:
        while not Path("child").exists():
            assert command.poll() is None
            time.sleep(0.05)
        command.send_signal(number)
    assert is_gone("child")


def test_ctrl_c_while_the_program_starts_leaves_no_process(script, monkeypatch):
    def start_slowly(line, **keywords):
        Path("child").write_text(str((process := start_group(line, **keywords)).pid))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.1)
        return process

    monkeypatch.setattr("steadyrt.backends.program.process.start_group", start_slowly)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        steadyrt.bench(script("exec sleep 60"))
    signal.signal(signal.SIGINT, before)
    assert is_gone("child")


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("cmd:", "is empty"),
        ("cmd:./absent", "does not exist"),
        ("cmd:app", r"not on the PATH. Write \./app"),
        ("cmd:./app.starts", "not an executable"),
        ("cmd:./app 'open", "No closing quotation"),
        ("cmd:./app | tee log", r"without a shell.*'\|'"),
        ("cmd:./app >log", "without a shell"),
        ("cmd:./app; rm x", "without a shell"),
        ("cmd:A=1 ./app", "env NAME=VALUE"),
    ],
)
def test_a_command_that_cannot_run_as_meant_is_refused(script, target, said):
    script(TIMES)
    Path("app.starts").touch()
    with pytest.raises(steadyrt.InputError, match=said):
        steadyrt.bench(target)
    assert not Path("app.starts").read_text()


def test_shell_syntax_in_quotes_is_an_argument(script):
    steadyrt.bench(script(f'echo "$1" > word; {TIMES}') + " 'a | b; c > d'", runs=1)
    assert Path("word").read_text() == "a | b; c > d\n"


@pytest.mark.parametrize(
    ("command", "keywords"),
    [
        *(("bench", {name: 1}) for name in ("run_time", "rate", "seed", "threads")),
        ("bench", {"fp16": True}),
        ("bench", {"inputs": "x:1"}),
        ("determinism", {"atol": 0.1}),
        ("determinism", {"calls": 5}),
        ("variance", {"devices": "all"}),
        ("warmup", {"pauses": [1]}),
    ],
)
def test_an_option_that_cannot_reach_the_program_is_refused_by_name(script, command, keywords):
    flag = "--" + next(iter(keywords)).replace("_", "-")
    with pytest.raises(steadyrt.InputError, match=f"{flag} would have no effect"):
        getattr(steadyrt, command)(script(GOOD), **keywords)


def test_a_file_that_the_program_reads_is_not_overwritten(script):
    Path("settings.json").touch()
    with pytest.raises(steadyrt.InputError, match="is an input"):
        steadyrt.bench(script(TIMES) + " --config=settings.json", output="settings.json")


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (f'echo 1 > "$STEADYRT_OUTPUTS"; {TIMES}', "wrote no cache"),
        (f"{KEEPS_CACHE}; {TIMES}", "wrote nothing to STEADYRT_OUTPUTS"),
        (
            f'echo $n >> "$STEADYRT_CACHE"; echo 1 > "$STEADYRT_OUTPUTS"; {TIMES}',
            "changed the cache",
        ),
        (f'{KEEPS_CACHE}; echo $n > "$STEADYRT_OUTPUTS"; {TIMES}', "gave different outputs"),
    ],
)
def test_what_cannot_be_verified_is_not_locked(script, body, said):
    with pytest.raises(steadyrt.InputError, match=said):
        steadyrt.lock(script(body), lock="app.lock", builds=2)
    assert not Path("app.lock").exists()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ('echo 0 >> "$STEADYRT_OUTPUTS"', "output bits differ"),
        ('rm "$STEADYRT_OUTPUTS"', "output bits differ"),
        ('echo 9 > "$STEADYRT_CACHE"', "changed (the|its) cache"),
    ],
)
def test_a_rebuild_or_a_later_run_that_leaves_the_lock_fails(script, change, said):
    steadyrt.lock(script(GOOD), lock="app.lock", builds=1, runs=2)
    with pytest.raises(steadyrt.MismatchError, match=said):
        steadyrt.build(script(f"{GOOD}; {change}"), lock="app.lock", save_timing_cache="app.cache")
    assert not Path("app.cache").exists()
    late = script(f"{GOOD}; [ $n -lt 3 ] || {change}", "late")
    with pytest.raises(steadyrt.MismatchError, match=f"In run 2.*{said}"):
        steadyrt.bench(late, lock="app.lock", runs=3)


def test_a_lock_has_no_arguments_and_is_not_replaced_by_another_command(script):
    steadyrt.lock(script(GOOD) + " --token secret", lock="app.lock", builds=1, runs=2)
    assert "secret" not in (before := Path("app.lock").read_text())
    with pytest.raises(steadyrt.InputError, match=r"another command.*--replace"):
        steadyrt.lock("cmd:./app other.onnx", lock="app.lock", builds=1, runs=2)
    assert Path("app.lock").read_text() == before


@pytest.mark.parametrize("name", ["build_cmd", "python", "trtexec"])
def test_a_program_named_in_a_lock_is_never_run(script, name):

    steadyrt.lock(script(GOOD), lock="app.lock", builds=1, runs=2)
    script("", "planted")
    lock = read_lock(Path("app.lock"))
    lock.entries[0].options[name] = str(Path("planted").absolute())
    write_lock(lock, Path("app.lock"))
    with pytest.raises(steadyrt.InputError, match="which a lock must not set"):
        steadyrt.build("cmd:./app", lock="app.lock")
    assert not Path("planted.starts").exists()


def test_every_start_gets_the_builds_own_cache_although_the_program_changes_it(script):
    body = f'{KEEPS_CACHE}; cat "$STEADYRT_CACHE" >> seen; [ $n = 1 ] || echo 0 > "$STEADYRT_CACHE"'
    record = steadyrt.bench(script(f"{body}; {TIMES}"), runs=3)
    assert Path("seen").read_text() == "1\n" * 4
    assert "cache-changed" in {finding.id for finding in record.findings}


def test_a_build_command_may_always_write_the_file_that_the_program_reads(script):
    builder = script('echo $n > "$STEADYRT_CACHE"', "builder").removeprefix("cmd:")
    program = script(f"{OUTPUTS} && {TIMES}")
    record = steadyrt.variance(program, build_cmd=builder, builds=3)
    assert (record.variants, {build.repeatable for build in record.builds}) == (3, {True})
    steadyrt.lock(program, build_cmd=builder, lock="app.lock", builds=2, runs=2)
    assert steadyrt.build(program, build_cmd=builder, lock="app.lock").verified
    with pytest.raises(steadyrt.InputError, match="made with --build-cmd"):
        steadyrt.build(program, lock="app.lock")
    other = steadyrt.build(f"{program} --fast", build_cmd=builder, lock="app.lock")
    assert "other-command" in {finding.id for finding in other.findings}


def test_a_build_command_that_ignores_its_cache_cannot_have_its_builds_mixed_up(script):
    builder = script('echo $n | tee engine > "$STEADYRT_CACHE"', "builder").removeprefix("cmd:")
    with pytest.raises(steadyrt.SteadyrtError, match="--build-cmd changed the cache"):
        steadyrt.variance(script(TIMES), build_cmd=builder, builds=3)


def test_outputs_that_change_without_a_cache_are_not_put_down_to_builds(script):
    record = steadyrt.determinism(script('echo $n > "$STEADYRT_OUTPUTS"'))
    assert list(record.levels.own_differences()) == ["process"]
    assert record.levels.process.size == "unknown"


def test_two_programs_outputs_are_compared_through_a_fingerprint(script):
    old, new = (script(f'echo {name} > "$STEADYRT_OUTPUTS"', name) for name in ("old", "new"))
    steadyrt.determinism(old, save_fingerprint="old.json")
    assert steadyrt.determinism(old, against="old.json").levels.machine.exact
    record = steadyrt.determinism(new, against="old.json")
    assert record.levels.machine.exact is False
    assert "its digest differs" in steadyrt.to_text(record)
