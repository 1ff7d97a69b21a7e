"""What a program reports, in what order the sides start, and which clocks are read."""

import shutil
import sys
from pathlib import Path

import pytest
from command import as_json, environment, finding_ids
from files import log, summary

import steadyrt

SERIES = "for i in 1 2 3 4 5 6; do echo {}; done"
TIMES = "(echo latency_ms; " + SERIES.format("1.5") + ")"


@pytest.mark.parametrize(
    ("body", "flags"),
    [
        (f'{TIMES} > "$STEADYRT_TIMES"; echo took 9 ms', {}),
        (TIMES, {}),
        (f"echo loading; {TIMES} >&2", {}),
        (SERIES.format("1500"), {"unit": "us"}),
        (SERIES.format("load 7 ms, infer 0.0015 s"), {"pattern": "infer {s} s"}),
        ('echo "a_ms;b_ms"; ' + SERIES.format("'7,5;1,5'"), {"column": "b_ms"}),
    ],
)
def test_times_are_read_from_the_file_or_either_stream(script, body, flags):
    record = steadyrt.bench(script(body), runs=3, **flags)
    assert record.estimates.latency_ms.value == pytest.approx(1.5)
    assert Path("app.starts").read_text().count(".") == len(record.runs) == 3


def test_without_start_times_no_throughput_is_claimed(script):
    record = steadyrt.bench(program := script(TIMES), runs=2, output="a.json")
    steadyrt.report("a.json", html="a.html", csv="a.csv")
    assert (record.estimates.throughput_qps, record.runs[0].throughput_qps) == (None, None)
    assert not {"queries/s", "walltime", "CPU"} & set(steadyrt.to_text(record).split())
    assert steadyrt.load("a.json") == record
    assert steadyrt.explain("a.json").runs[0].throughput_qps is None
    with pytest.raises(steadyrt.InputError, match="throughput is unknown"):
        steadyrt.compare(program, program, metric="throughput")


def test_a_summary_gives_means_and_no_percentiles(script):
    Path("trtexec.log").write_text(log(summary([2.0, 2.2, 2.1])))
    record = steadyrt.bench(program := script("cat trtexec.log"), runs=2)
    (read,) = steadyrt.explain("trtexec.log").runs
    assert record.estimates.latency_ms.value == read.latency_ms.mean
    assert record.estimates.throughput_qps.value == read.throughput_qps
    assert (record.estimates.latency_p50_ms, record.estimates.latency_max_ms) == (None, None)
    assert "latency max" not in steadyrt.to_text(record)
    assert steadyrt.variance(program, builds=2).tail is None
    with pytest.raises(steadyrt.InputError, match="no median"):
        steadyrt.compare(program, program, metric="median")


def test_numbers_without_a_unit_are_not_guessed(script):
    with pytest.raises(steadyrt.InputError, match="--unit"):
        steadyrt.bench(script(SERIES.format("1.5")))


def test_the_warm_up_within_a_start_and_over_the_starts_is_found(script):
    rows = "for (i = 0; i < 400; i++) print (i < 40 ? 2 : 1) * (n == 1 ? 1.3 : 1) + i % 3 / 1000"
    program = script(f"echo latency_ms; awk -v n=$n 'BEGIN {{ {rows} }}'")
    record = steadyrt.warmup(program, rest=0)
    assert (record.settles_at_run, record.trtexec_flag) == (2, None)
    assert record.runs[-1].steady_state.start_query == pytest.approx(40, abs=3)


def test_the_start_that_builds_is_not_a_run(script):
    Path("t").write_text("latency_ms\n1.5\n1.5\n")
    body = (
        'if [ -e "$STEADYRT_CACHE" ]; then cat t; else echo x > "$STEADYRT_CACHE"; sed s/1/9/ t; fi'
    )
    record = steadyrt.bench(script(body), runs=2)
    assert (record.estimates.latency_ms.value, record.build.tunes_at_build) == (1.5, True)


def test_each_block_has_every_side_and_the_next_reverses_it(script):
    sides = [script(f"printf {name} >> order; {TIMES}", name) for name in "abc"]
    steadyrt.compare(*sides, runs=20)
    order = Path("order").read_text().removeprefix("abc")
    blocks = [order[start : start + 3] for start in range(0, 60, 3)]
    assert all(sorted(block) == list("abc") for block in blocks)
    assert [block[::-1] for block in blocks[::2]] == blocks[1::2]
    assert len(set(blocks)) > 2


def test_a_programs_own_flags_are_not_taken_for_a_sides(script):
    program = script(f'echo "$@" >> words; {TIMES}')
    as_json("compare", program, f"{program} --fp16 'a b' $HOME", "--runs", 2)
    assert "--fp16 a b $HOME" in Path("words").read_text()


@pytest.mark.real_processes
@pytest.mark.parametrize("uses_gpu", [True, False])
def test_the_clocks_are_read_only_if_the_program_loads_cuda(uses_gpu):
    import _ctypes

    shutil.copy(_ctypes.__file__, "libcuda.so.1")
    Path("app.py").write_text(
        f"import ctypes, time\nif {uses_gpu}: ctypes.CDLL('./libcuda.so.1')\ntime.sleep(0.8)\n"
        "print('start_ms,latency_ms', *(f'{i * 10},10' for i in range(40)), sep='\\n')"
    )
    env = environment("gpu")
    record = as_json("bench", f"cmd:{sys.executable} app.py", "--runs", 1, "-o", "a.json", env=env)
    if uses_gpu:
        assert record["build"]["device"]["name"] == "Stand-in GPU"
        assert record["runs"][0]["gpu"]["gpu_mhz"]["median"] == 1200
        assert steadyrt.load("a.json").runs[0].telemetry.time_ms.max() <= 400
    else:
        assert (record["build"]["device"], record["runs"][0]["gpu"]) == (None, None)
    assert ("throttled" in finding_ids(record)) == uses_gpu


@pytest.mark.real_processes
def test_a_lock_warns_if_others_use_the_programs_gpu_and_no_telemetry_does_not_look():
    import _ctypes

    shutil.copy(_ctypes.__file__, "libcuda.so.1")
    Path("app.py").write_text(
        "import ctypes, os, time\nctypes.CDLL('./libcuda.so.1')\ntime.sleep(0.5)\n"
        "for name in 'CACHE', 'OUTPUTS': open(os.environ['STEADYRT_' + name], 'w').write('x')\n"
        "print('latency_ms', *[10] * 40, sep='\\n')"
    )
    flags, env = ("--builds", 1, "--runs", 1), environment("gpu", STANDIN_USERS="1")
    record = as_json("lock", f"cmd:{sys.executable} app.py", "--lock", "a.lock", *flags, env=env)
    assert "gpu-shared" in finding_ids(record)
    record = as_json(
        "bench", f"cmd:{sys.executable} app.py", "--runs", 1, "--no-telemetry", env=env
    )
    assert record["build"]["device"] is None


def test_a_log_that_says_failed_is_no_run(script):
    Path("trtexec.log").write_text(log(summary([2.0, 2.2, 2.1])).replace("PASSED", "FAILED"))
    with pytest.raises(steadyrt.RunError, match=r"of B failed.*log says that it failed"):
        steadyrt.compare(script(TIMES), script("cat trtexec.log", "other"), runs=2)


def test_a_gate_does_not_pass_on_damaged_times(script):
    sides = script(TIMES), script(f"{TIMES}; echo nan; {SERIES.format(1.5)}", "other")
    gate = {"runs": 4, "fail_if_slower": "20%"}
    assert steadyrt.compare(*sides, **gate).gate.passed is None
    assert steadyrt.compare(*sides, **gate, allow="uncounted-files").gate.passed


def test_one_time_for_each_start_is_a_summary(script):
    record = steadyrt.bench(
        script("echo time: 24.8341 ms"), pattern="time: {ms} ms", runs=3, output="a.json"
    )
    assert record.estimates.latency_p99_ms is None
    assert "24.83 ms ±0%" in steadyrt.to_text(record)
    assert "p99" not in steadyrt.to_text(steadyrt.explain("a.json"))


@pytest.mark.parametrize(("times", "warns"), [("0 0 0 1", True), ("0.251 0.252 0.25", False)])
def test_a_coarse_clock_is_named(script, times, warns):
    record = steadyrt.bench(script(f"echo latency_ms; printf '%s\\n' {times} {times}"), runs=2)
    assert ("coarse-clock" in {finding.id for finding in record.findings}) == warns
