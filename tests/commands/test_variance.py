import gzip
import shutil

import files
import models
import numpy as np
import pytest
from command import QUICK, as_json, finding_ids, lucky_tensorrt, steadyrt
from files import ids, message, words, write_runs
from msgspec import structs
from planted import covers

from steadyrt import InputError, compare, load, save, variance

OUTPUTS = '[\n  {{ "name" : "y"\n  , "dimensions" : "1x2"\n  , "values" : [ 0.5, {} ]\n  }}\n]\n'


def write_builds(folder, rng, means_ms, runs=3, process_sd=0.002):
    for number, mean_ms in enumerate(means_ms, 1):
        write_runs(folder / f"build{number}", rng, mean_ms * rng.normal(1, process_sd, runs))
    return folder


def write_trtexec_build(folder, rng, ms, tactic, half=True, size_mib=48.5):
    """As the loop in docs/variance.md leaves it."""
    folder.mkdir()
    kind = "Row major linear FP16" if half else "Row major linear FP32"
    layers = files.layer("conv1", 1, words=kind), files.layer("conv2", tactic, words=kind)
    (folder / "layers.json").write_text(files.layer_info(*layers))
    (folder / "profile.json").write_text(files.profile(conv1=0.5, conv2=ms - 0.5))
    built = f"Created engine with size: {size_mib} MiB", "Engine built in 90.5 sec."
    (folder / "build.log").write_text(files.log(*built, flags="--onnx=m.onnx --skipInference"))
    for number in range(3):
        times = ms * rng.normal(1, 0.001) * rng.normal(1, 0.01, 600)
        loaded = f"Loaded engine size: {int(size_mib)} MiB"
        context = "Created execution context with device memory size: 7.5 MiB"
        log = files.log(loaded, context, files.summary(times[200:]), flags="--loadEngine=m.engine")
        (folder / f"run{number}.log").write_text(log)
        (folder / f"run{number}.json").write_text(files.trace(times))


def test_planted_components_come_back_from_tables(tmp_path, rng):
    write_builds(tmp_path, rng, 2 * rng.normal(1, 0.02, 25), 4, 0.005)
    record = variance(from_=tmp_path)
    for level, sd in (("build", 2), ("process", 0.5), ("query", 1)):
        estimate = getattr(record.components, level)
        assert covers(estimate, sd)
        assert estimate.high < 2 * sd
    assert record.resolution_percent == pytest.approx(2 * np.sqrt(2) * 2.06, rel=0.35)
    assert record.variants is None
    assert {"variants-unknown", "order-unknown"} <= ids(record)


def test_trtexec_files_give_variants_sizes_and_the_layer_to_blame(tmp_path, rng):
    for number, (ms, tactic, size) in enumerate([(1.03, 7, 49.25), (1, 2, 48.5)] * 2, 1):
        write_trtexec_build(tmp_path / f"build-{number}", rng, ms, tactic, size_mib=size)
    record = variance(from_=tmp_path, metric="throughput")
    assert [(build.variant, len(build.runs)) for build in record.builds] == [(2, 3), (1, 3)] * 2
    (layer,) = record.varying_layers
    assert (layer.layer, layer.kinds, layer.delta_ms) == ("conv2", ["tactic"], pytest.approx(0.03))
    assert record.builds[0].cost_s == 90.5
    assert "48.50 to 49.25 MiB" in words(record)
    assert "7.500 MiB in all builds" in words(record)
    assert "Builds differ by up to 3." in words(record)


def test_a_rare_bad_build_is_named_and_not_averaged_away(tmp_path, rng):
    for number in range(1, 11):
        bad = number == 7
        write_trtexec_build(tmp_path / f"b{number}", rng, 1 + bad, 1, not bad, 48 * (1 + bad))
    record = variance(from_=tmp_path)
    assert [build.name for build in record.builds if build.odd] == ["b7"]
    said = message(record, "odd-build")
    assert "mostly FP32 where the others are FP16, at 2.0 times their size" in said
    assert record.usual_components.build.high < 0.5 < 20 < record.components.build.value
    assert record.next_build_ms.high < 1.2
    assert words(record).count("1 of 10 builds") == 2


def test_one_slow_process_is_not_called_a_slow_build(tmp_path, rng):
    write_builds(tmp_path, rng, [1] * 5)
    write_runs(tmp_path / "build6", rng, [1, 2, 1])
    assert "one process may be the cause" in message(variance(from_=tmp_path), "odd-build")


def test_outputs_tell_builds_apart_only_if_each_repeats_its_own(tmp_path, rng):
    write_builds(tmp_path, rng, [1] * 3)
    for build, value in (("build1", 0.25), ("build2", 0.250001), ("build3", 0.25)):
        (tmp_path / build / "outputs.json").write_text(OUTPUTS.format(value))
    assert variance(from_=tmp_path).variants == 2
    (tmp_path / "build1" / "outputs2.json").write_text(OUTPUTS.format(0.3))
    record = variance(from_=tmp_path)
    assert record.variants is None
    assert "outputs-not-repeatable" in ids(record)


@pytest.mark.parametrize(
    ("text", "variants"),
    [
        (f"```json\n{OUTPUTS.format(0.25)}```\n", 1),
        ("// build 2\n" + OUTPUTS.format("2.5e-1"), 1),
        (OUTPUTS.format("-nan"), 2),
        ("// build 2\n" + OUTPUTS.format(0.25)[:-12], None),
    ],
    ids=["fenced", "respelled", "nan", "cut short"],
)
def test_outputs_go_by_their_values_and_never_pass_for_a_run(tmp_path, rng, text, variants):
    write_builds(tmp_path, rng, [1, 1])
    (tmp_path / "build1" / "outputs.json").write_text(OUTPUTS.format(0.25))
    (tmp_path / "build2" / "outputs.json").write_text(text)
    record = variance(from_=tmp_path)
    assert (record.variants, [len(build.runs) for build in record.builds]) == (variants, [3, 3])
    assert ("unreadable-file" in ids(record)) == (variants is None)


def test_one_run_a_build_gives_no_split(tmp_path, rng):
    record = variance(from_=write_builds(tmp_path, rng, [1, 1.02, 1.04, 1.01], runs=1))
    assert (record.components.process, record.components.build.low) == (None, 0)
    assert record.components.build_and_process.low > 0.5
    assert "one-run-a-build" in ids(record)


def test_what_is_no_run_is_left_out_aloud(tmp_path, rng):
    write_builds(tmp_path, rng, [1, 1, 1])
    shutil.copy(tmp_path / "build1/run0.csv", tmp_path / "build1/run0 - Copy.csv")
    (tmp_path / "build2/crash.log").write_text(files.log("[E] Error[1]: boom", status="FAILED"))
    (tmp_path / "build3/model.engine").write_bytes(b"ftrt" + bytes(range(256)))
    (tmp_path / "build4").mkdir()
    (tmp_path / "build4/notes.md").write_text("It did not build.\n")
    write_runs(tmp_path, rng, [9])
    record = variance(from_=tmp_path)
    assert [len(build.runs) for build in record.builds] == [3, 3, 3]
    assert record.builds[2].engine_bytes == 260
    assert sum(finding.id == "runs-left-out" for finding in record.findings) == 4


def test_builds_measured_differently_are_not_passed_off_as_rebuilds(tmp_path, rng):
    for name, flags in (("a", "--useCudaGraph"), ("b", "")):
        (tmp_path / name).mkdir()
        log = files.log(files.summary(rng.normal(1, 0.01, 50)), flags=f"--onnx=m.onnx {flags}")
        (tmp_path / name / "run.log").write_text(log)
    with pytest.raises(InputError, match=r"CUDA graph \(on in .*a.run.log, off in .*b.run.log"):
        variance(from_=tmp_path)


def test_lists_of_kernels_and_compute_times(tmp_path, rng):
    for name, kernel in (("a", "gemm_64"), ("b", "gemm_128"), ("c", "gemm_64")):
        (tmp_path / name).mkdir()
        times = "\n".join(map(str, rng.normal(1, 0.01, 50)))
        (tmp_path / name / "times.csv").write_text(f"compute_ms\n{times}\n")
        (tmp_path / name / "kernels.txt.gz").write_bytes(
            gzip.compress(f"relu\n{kernel}\n".encode())
        )
    record = variance(from_=tmp_path)
    assert (record.variants, record.metric) == (2, "compute")


def test_five_recorded_cudnn_builds(public_data):
    record = variance(from_=public_data / "h200" / "cudnn-resnet50")
    assert (record.variants, record.components.process) == (5, None)
    assert "differ by up to 3.2%" in words(record)


def test_recorded_cudnn_builds_differ_in_their_convolutions_alone():
    record = variance(from_=files.H100 / "variance-format-1.json.gz")
    assert (record.variants, record.layers, record.components.process) == (4, 174, None)
    assert {layer.layer.rpartition("/")[2] for layer in record.varying_layers} == {"conv2d"}
    assert "process-is-build" in ids(record)


def test_records_of_bench_stand_in_for_builds(tmp_path):
    record = load(files.RECORD_FORMAT_1)
    for name in "ab":
        save(record, tmp_path / f"{name}.json")
    assert len(variance(from_=tmp_path).builds) == 2
    record.model = structs.replace(record.model, kind="engine")
    for name in "ab":
        save(record, tmp_path / f"{name}.json")
    assert [len(build.runs) for build in variance(from_=tmp_path).builds] == [2 * len(record.runs)]


def test_records_of_one_engine_in_different_loops_are_not_runs_of_one_build(tmp_path):
    record = load(files.RECORD_FORMAT_1)
    record.model = structs.replace(record.model, kind="engine")
    for streams in (1, 4):
        loop = structs.replace(record.build.loop, streams=streams)
        record.build = structs.replace(record.build, loop=loop)
        save(record, tmp_path / f"{streams}.json")
    with pytest.raises(InputError, match="differ in streams"):
        variance(from_=tmp_path)
    comparison = compare(tmp_path, tmp_path / "1.json")
    assert "not-comparable" in ids(comparison)


def test_a_noisy_builder_is_rebuilt_without_a_shared_cache(tmp_path):
    luck = [{"ms": 1.05, "tactic": 2}, {"ms": 1, "tactic": 1}] * 2
    env, path = lucky_tensorrt(tmp_path, *luck), tmp_path / "v.json.gz"
    flags = ("--builds", 4, *QUICK, "--metric", "median", "-o", path)
    printed = as_json("variance", models.dense(tmp_path), *flags, env=env)
    assert printed["variants"] == 2
    assert printed["components"]["build"]["low"] > 0.5
    assert [layer["layer"] for layer in printed["varying_layers"]] == ["conv"]
    assert printed["builds"][0]["memory_bytes"] == 2**20
    record = load(path)
    assert len({build.build.engine_sha256 for build in record.builds}) == 2
    assert sorted(run.round for build in record.builds for run in build.runs) == [*range(8)]
    assert record.plan.time_s > 0
    assert variance(from_=path, metric="median").components == record.components


def test_a_rebuild_that_fails_does_not_lose_the_others(tmp_path):
    env = lucky_tensorrt(tmp_path, {}, {"fails": True}, {})
    record = as_json("variance", models.dense(tmp_path), "--builds", 3, *QUICK, env=env, status=3)
    assert len(record["builds"]) == 2
    assert "run-failed" in finding_ids(record)


def test_onnxruntime_on_the_cpu_is_one_variant(tmp_path):
    # On a busy machine the runs can differ so much that no plan reaches the default precision.
    quick = {"builds": 2, "runs": 2, "run_time": 0.05, "precision": "50%"}
    record = variance(models.dense(tmp_path), backend="onnxruntime", **quick)
    assert (record.variants, record.variants_told_by, record.plan.builds) == (1, ["outputs"], 1)
    assert record.builds[0].build.inputs[0].batch_axis == 0


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({}, "either a model"),
        ({"model": "demo:tiny", "from_": "."}, "either a model"),
        ({"model": "."}, "pass --from"),
        ({"model": "demo:tiny", "builds": 0}, "--builds cannot be 0"),
        ({"model": "demo:tiny", "metric": "p99"}, "--metric cannot be"),
        ({"model": "m.engine", "builds": 3}, "is one build"),
        ({"from_": "empty"}, "contains no timing files"),
        ({"from_": "missing"}, "does not exist"),
        ({"from_": "runs", "fp16": True}, "--fp16 would have no effect"),
        ({"from_": "runs", "metric": "throughput"}, "gives no throughput"),
        ({"from_": "runs", "output": "runs/run0.csv"}, "would be overwritten"),
    ],
)
def test_bad_requests_name_their_cause(tmp_path, monkeypatch, rng, keywords, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "m.engine").write_bytes(b"ftrt")
    write_runs(tmp_path / "runs", rng, [1])
    with pytest.raises(InputError, match=cause):
        variance(**keywords)


def test_a_folders_name_stays_text(tmp_path, rng):
    for name in ("a\x1b[2J", "b"):
        write_runs(tmp_path / name, rng, [1, 1])
    shown = steadyrt("variance", "--from", tmp_path).stdout
    assert "a\\x1b[2J" in shown
    assert "\x1b" not in shown
