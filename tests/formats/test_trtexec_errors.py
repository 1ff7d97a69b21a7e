"""What went wrong in a log that passed, in each command that reads logs."""

import files
import pytest
from files import explained, ids, log, message, summary, words

import steadyrt
from steadyrt.commands.trtexec.run import _warn_of_workspace_suffix
from steadyrt.formats.builds.builder_log import read_built_layers
from steadyrt.formats.trtexec.flags import parse_trtexec, trtexec_mib
from steadyrt.records.build import Build

CAUSE = "[reader.cpp::open::7] Error Code 1: Serialization (Version tag does not match)"
REJECTED = f"[E] Error[1]: {CAUSE}\n[E] Error[4]: The timing cache will not be used!"
OTHER = "[E] [TRT] 2: [memory.cpp::resize::9] Error Code 2: OutOfMemory"


def test_a_rejected_cache_and_other_errors_are_told_apart(tmp_path):
    again = "[E] [TRT] 4: The timing cache will not be used!"
    record = explained(tmp_path, log=log(REJECTED, OTHER, OTHER, again, summary()))
    (run,) = record.runs
    assert (run.status, run.error, len(run.errors)) == ("passed", None, 3)
    assert CAUSE in message(record, "timing-cache-rejected")
    assert 'contains an error: "[memory.cpp::resize::9]' in message(record, "errors-in-log")
    assert "rejected the timing cache" in words(record)


def test_many_errors_are_counted_and_all_kept(tmp_path):
    errors = (f"[E] [TRT] 3: fault {number}" for number in range(7))
    record = explained(tmp_path, log=log(*errors, summary()))
    assert "7 different errors" in message(record, "errors-in-log")
    assert record.runs[0].errors == [f"fault {number}" for number in range(7)]


def test_a_clean_log_has_no_such_findings(tmp_path):
    text = log("Loaded 90 bytes of timing cache from a", "[W] A warning.", summary())
    assert ids(explained(tmp_path, log=text)) == set()


def test_stderr_saved_alone_is_read_and_is_no_failure(tmp_path):
    stderr = "".join(f"{files.STAMP.format(0)} {line}\n" for line in REJECTED.splitlines())
    assert ids(explained(tmp_path, log=stderr)) == {"timing-cache-rejected"}


def test_a_script_whose_build_ended_after_an_error_did_not_fail(tmp_path):
    text = f"[TRT] [E] 2: no memory\n{files.verbose_build(x={1: 1})}"
    lines = (line for line in text.splitlines() if "&&&&" not in line)
    assert ids(explained(tmp_path, log="\n".join(lines))) == {"errors-in-log"}


def test_a_rejected_cache_is_not_blamed_for_a_later_failure(tmp_path):
    record = explained(tmp_path, log=log(REJECTED, OTHER, status="FAILED"))
    assert "OutOfMemory" in message(record, "run-failed")
    assert ids(record) == {"run-failed", "timing-cache-rejected"}
    fatal = log("[E] IBuilderConfig setTimingCache failed", status="FAILED")
    assert "setTimingCache failed" in message(explained(tmp_path, log=fatal), "run-failed")


def test_a_cache_that_was_missing_or_switched_off_is_named(tmp_path):
    missing = log("[W] Could not read timing cache from: a. A new one will be written.", summary())
    assert ids(explained(tmp_path, log=missing)) == {"timing-cache-missing"}
    off = log(summary(), flags="--onnx=m.onnx --timingCacheFile=a --noBuilderCache")
    assert "--noBuilderCache" in message(explained(tmp_path, log=off), "timing-cache-rejected")


@pytest.fixture
def two_builds(tmp_path, rng):
    for name in "ab":
        files.write_runs(tmp_path / name, rng, [1, 1.001])
        first, *rest = files.verbose_build(x={1: 1}).splitlines()
        errors = [OTHER, *([REJECTED] if name == "b" else [])]
        (tmp_path / name / "build.log").write_text("\n".join([first, *errors, *rest, ""]))
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        steadyrt.explain,
        lambda folder: steadyrt.variance(from_=folder),
        lambda folder: steadyrt.diff(folder / "a", folder / "b"),
        lambda folder: steadyrt.compare(folder / "a", folder / "b"),
        lambda folder: steadyrt.warmup(from_=[folder]),
    ],
    ids=["explain", "variance", "diff", "compare", "warmup"],
)
def test_each_command_and_its_report_show_them(two_builds, command):
    record = command(two_builds)
    (rejected,) = (one for one in record.findings if one.id == "timing-cache-rejected")
    assert rejected.source == str(two_builds / "b" / "build.log")
    for text in (words(record), steadyrt.report(record).markdown):
        assert "rejected the timing cache" in text
        assert "OutOfMemory" in text


def test_one_error_in_several_logs_is_said_once(two_builds):
    findings = steadyrt.variance(from_=two_builds).findings
    (errors,) = (one for one in findings if one.id == "errors-in-log")
    assert errors.source == ", ".join(str(two_builds / name / "build.log") for name in "ab")


def test_a_log_with_errors_and_no_times_is_refused_for_its_lack_of_times(two_builds):
    with pytest.raises(steadyrt.InputError, match=r"contains no times of .*rejected the timing"):
        steadyrt.variance(from_=two_builds / "b" / "build.log")


def test_diff_says_that_a_build_failed(tmp_path):
    (tmp_path / "a").write_text(files.verbose_build(x={1: 1}))
    (tmp_path / "b").write_text(log(OTHER, status="FAILED"))
    assert "OutOfMemory" in message(steadyrt.diff(tmp_path / "a", tmp_path / "b"), "run-failed")


def test_the_recorded_rejection(public_data):
    record = steadyrt.explain(public_data / "h200/trt8.5-resnet50/cache-rejected.log.gz")
    assert "Myelin error from unknown graph" in message(record, "timing-cache-rejected")


@pytest.mark.parametrize(
    ("version", "size", "mib"),
    [
        ("8.5.3", "2G", 2),
        ("9.3.0", "1024MiB", 1024),
        ("10.0.1", "2K", 2048),
        ("10.0.1", "1024MiB", 1024),
        ("10.1.0", "1024MiB", 1 / 1024),
        ("11.1.0", "2G", 2048),
        ("10.3.0", "512", 512),
        ("8.2.1", "2G", None),
    ],
)
def test_each_version_reads_a_pools_size_its_own_way(version, size, mib):
    assert trtexec_mib(size, "TensorRT", version) == mib


@pytest.mark.parametrize(
    ("version", "flags", "lines", "said"),
    [
        ("8503", "workspace:2G", [], "as 2 MiB, and not as 2,048 MiB"),
        ("100300", "workspace:64,dlaSRAM:1MiB", [], "dlaSRAM:1MiB as 1 byte,"),
        ("100300", "workspace:2G", ["Memory Pools: workspace: 2 MiB"], "workspace:2048."),
        ("100300", "workspace:2G", ["Memory Pools: workspace: 2048 MiB"], None),
        ("8503", "workspace:1024MiB", [], None),
        ("8503", "workspace:2G --loadEngine=m.plan", [], None),
    ],
)
def test_a_misread_pool_in_a_log(tmp_path, version, flags, lines, said):
    text = log(*lines, summary(), flags=f"--memPoolSize={flags}", version=version)
    record = explained(tmp_path, log=text)
    assert ("memory-pool-misread" in ids(record)) == bool(said)
    assert not said or said in message(record, "memory-pool-misread")


@pytest.mark.parametrize(("version", "warned"), [("8.5.3.1", True), ("10.3.0", False)])
def test_steadyrt_trtexec_warns_where_trtexec_would_misread(version, warned):
    build = Build(backend="tensorrt", library="TensorRT", library_version=version)
    command = parse_trtexec(["--onnx=m.onnx", "--memPoolSize=workspace:2G"])
    _warn_of_workspace_suffix(build, command)
    assert ids(build) == ({"memory-pool-misread"} if warned else set())


def test_the_operations_that_the_compiler_timed():
    heading = "tactic_id, cost(in ms), cost/fastest_cost, prediction_correlation, kernel_name"
    (region,) = read_built_layers(
        [
            "--------------- Timing Runner: {ForeignNode[fc]} (Myelin)",
            "Autotuning op /fc(1)/MatMul(key: 0x12ab): [ONNX Layer: fc]",
            heading,
            "3, 0.010, 1.00000, 0.5, gemm_32, 0xa1,",
            "5, 0.012, 1.20000, 0.5, gemm_64, 0xb2,",
            "The selected tactic is (tactic hash, cost(in ms)):0xb2,  0.012",
            "(foreignNode) Autotuning op head: [ONNX Layer: head]",
            f"(foreignNode) {heading}",
            "(foreignNode)    0, 0.020, 1.00000, 0.9, gemm_128, 0xc3,",
            "Tactic: 0 Time: 0.04",
            ">>>>>>>>>>>>>>> Chose Runner Type: Myelin Tactic: 0",
            "Engine Layer Information:",
            "Layer(Myelin): {ForeignNode[fc]}, Tactic: 0, x (Float[1,4]) -> y (Float[1,2])",
            "Engine built in 1 sec.",
        ]
    ).layers
    assert region.inner_kernels == ["gemm_64", "gemm_128"]
