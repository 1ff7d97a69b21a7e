"""A compiled C++ program that uses our header, and picks among kernels by timing them."""

import shlex
import subprocess
from pathlib import Path

import pytest

import steadyrt

# A median is not moved by the other tests on this machine.
MEDIAN = {"metric": "median"}


def lucky(*kernels):
    Path("noise").write_text("".join(f"{kernel}\n" for kernel in kernels))
    return "--noise noise"


def test_compare_finds_a_planted_tenth(autotuned):
    record = steadyrt.compare(f"cmd:{autotuned}", f"cmd:{autotuned} --scale 1.1", **MEDIAN)
    assert (record.verdict, record.design) == ("slower", "alternating")
    assert record.ratio.value == pytest.approx(1.1, abs=0.01)
    assert [len(side.builds) for side in record.sides] == [5, 5]
    assert "alternated" not in {finding.id for finding in record.findings}


def test_variance_finds_its_variants(autotuned):
    record = steadyrt.variance(f"cmd:{autotuned} {lucky(2, 0, 1, 2, 3, 0)}", builds=6, **MEDIAN)
    assert [build.variant for build in record.builds] == [3, 1, 2, 3, 4, 1]
    assert record.components.build.low > 5
    assert all(build.repeatable for build in record.builds)


def test_without_a_cache_each_start_is_a_build(autotuned):
    program = f"cmd:{autotuned} --no-cache {lucky(0, 1, 2, 1, 2)}"
    record = steadyrt.variance(program, builds=4, **MEDIAN)
    assert (record.variants, [len(build.runs) for build in record.builds]) == (2, [1, 1, 1, 1])
    assert "Starts, with one run each" in steadyrt.to_text(record)


def test_the_best_build_is_locked_and_made_again_five_times_of_five(autotuned):
    program = f"cmd:{autotuned} {lucky(3, 1, 2, 1, 0, 0, 0, 0, 0)}"
    search = steadyrt.lock(program, lock="app.lock", builds=4, **MEDIAN)
    assert (search.winner, search.candidates[3].same_as) == (2, 2)
    assert search.time_ms.value == pytest.approx(0.25, rel=0.02)
    for _ in range(5):
        rebuild = steadyrt.build(program, lock="app.lock", save_timing_cache="app.cache")
        assert (rebuild.verified, rebuild.same_bits, rebuild.same_cache) == (True, True, True)
    assert Path("noise").read_text() == "0\n" * 5
    assert Path("app.cache").read_text() == "1\n"
    assert str(autotuned.parent) not in Path("app.lock").read_text()
    shipped = steadyrt.bench(program, timing_cache="app.cache", runs=2)
    assert shipped.estimates.latency_p50_ms.value == pytest.approx(0.25, rel=0.02)


def test_determinism_tells_builds_from_processes(autotuned):
    record = steadyrt.determinism(f"cmd:{autotuned} {lucky(0, 1, 0)}", builds=3, require="process")
    assert (record.levels.process.exact, record.levels.build.differing_tries) == (True, 1)
    assert (record.gate.passed, record.levels.call.applies) == (True, False)
    assert record.lock_command[:2] == ["steadyrt", "lock"]


def test_builds_in_a_separate_step_are_not_mixed_up_although_they_share_one_file(autotuned):
    build = f"{autotuned} --build --engine engine {lucky(2, 0, 3)}"
    program = f"cmd:{autotuned} --engine engine"
    record = steadyrt.variance(program, build_cmd=build, builds=3, **MEDIAN)
    assert [build.mean_ms for build in record.builds] == pytest.approx([0.3, 0.2, 0.35], rel=0.02)

    lucky(2, 1, 3)
    steadyrt.lock(program, build_cmd=build, lock="app.lock", builds=3, runs=2, **MEDIAN)
    Path("engine").unlink()
    assert steadyrt.build(program, build_cmd=build, lock="app.lock").verified
    assert Path("engine").read_text() == "1\n"
    assert "--build" not in Path("app.lock").read_text().replace("--builds", "")


def test_a_separate_step_without_a_cache_runs_each_build_before_the_next(autotuned):
    build = f"{autotuned} --build --no-cache --engine engine {lucky(2, 0, 3)}"
    program = f"cmd:{autotuned} --engine engine"
    record = steadyrt.variance(program, build_cmd=build, builds=3, **MEDIAN)
    assert [build.mean_ms for build in record.builds] == pytest.approx([0.3, 0.2, 0.35], rel=0.02)
    assert "order-unknown" in {finding.id for finding in record.findings}
    with pytest.raises(steadyrt.InputError, match="each build replaces the one before"):
        steadyrt.compare(program, program, build_cmd=build, builds=2)


def test_without_the_variables_the_header_prints_the_times_as_through_ssh(autotuned):
    record = steadyrt.bench(f"cmd:env -i {shlex.quote(str(autotuned))}", runs=2)
    assert record.estimates.latency_p50_ms.value == pytest.approx(0.2, rel=0.02)
    assert record.estimates.throughput_qps
    assert subprocess.check_output([autotuned], text=True).count("\n") == 101
