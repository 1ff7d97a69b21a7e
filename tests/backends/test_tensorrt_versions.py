"""The backend against a stand-in for each TensorRT version, through the real commands."""

import json
from functools import partial

import models
import pytest
from command import QUICK, as_json, environment, finding_ids, steadyrt

VERSIONS = ["8.5.3.1", "8.6.1", "10.3.0", "10.16.1.11", "11.1.0"]
ON_DLA = {"PREFER_PRECISION_CONSTRAINTS", "DIRECT_IO"}
POOLED = """(float[1, 1, 4] x) => (float[1, 1, n] y) {
    relu = Relu(x)  pooled = MaxPool<kernel_shape = [2]>(relu)  y = Concat<axis = 2>(pooled, relu)
}"""


def tensorrt(version="10.3.0", **variables):
    return environment("gpu", STANDIN_TENSORRT=version, **variables)


def built_with(folder, version, *flags, graph=None):
    """What the builder was told."""
    model = models.write_model(folder / "m.onnx", graph) if graph else models.embedding(folder)
    if not (graph or "Shapes" in str(flags)):
        flags += ("--shapes=length:1",)
    engine = folder / "m.engine"
    arguments = ("trtexec", f"--onnx={model}", "--skipInference", f"--saveEngine={engine}")
    steadyrt(*arguments, *flags, env=tensorrt(version))
    return json.loads(engine.read_bytes()[4:])


@pytest.mark.parametrize("version", VERSIONS)
def test_builds_and_runs_on_every_version(tmp_path, version):
    flags = ("--shapes", "*:2x5", "--runs", 1, "--run-time", 0.3)
    record = as_json("bench", models.embedding(tmp_path), *flags, env=tensorrt(version))
    assert record["build"]["library_version"] == version
    assert record["build"]["precisions"] == {"fp32": 1}
    assert record["build"]["loop"]["regime"] == "one-at-a-time"
    assert record["build"]["clocks"]["compute_ms"] == "cuda-events"
    assert record["runs"][0]["compute_ms"]["min"] == pytest.approx(1, abs=0.1)
    gpu = record["runs"][0]["gpu"]
    assert (gpu["gpu_mhz"]["max"], gpu["power_w"]) == (1200, None)
    assert gpu["throttled"] == {"power cap": 1}


@pytest.mark.parametrize(
    ("version", "flags", "network"),
    [
        ("8.6.1", [], ["EXPLICIT_BATCH"]),
        ("10.3.0", [], []),
        ("10.3.0", ["--stronglyTyped"], ["STRONGLY_TYPED"]),
        ("11.1.0", ["--stronglyTyped"], []),
    ],
)
def test_the_network_is_created_as_each_version_needs(tmp_path, version, flags, network):
    assert built_with(tmp_path, version, *flags)["network"] == network


def test_options_reach_the_builder(tmp_path):
    plan = built_with(
        tmp_path,
        "10.16.1.11",
        *("--best", "--noTF32", "--sparsity=enable", "--memPoolSize=workspace:2G", "--avgTiming=3"),
        *("--builderOptimizationLevel=0", "--maxAuxStreams=0", "--maxTactics=5", "--useDLACore=1"),
        *("--tacticSources=-CUDNN,-cublasLt", "--minShapes=*:1x1", "--maxShapes=*:4x9"),
        "--inputIOFormats=int32:chw,int64:chw+chw4",
    )
    assert set(plan["flags"]) == {"FP16", "BF16", "INT8", "SPARSE_WEIGHTS", *ON_DLA}
    assert (plan["workspace"], plan["avg_timing_iterations"], plan["sources"]) == (2**31, 3, 0b1001)
    assert (plan["builder_optimization_level"], plan["max_aux_streams"]) == (0, 0)
    assert (plan["max_num_tactics"], plan["DLA_core"], plan["default_device_type"]) == (5, 1, 1)
    assert plan["profile"]["ids"] == [[1, 1], [4, 9], [4, 9]]
    assert [given["allowed_formats"] for given in plan["inputs"].values()] == [0b1, 0b1001]


@pytest.mark.parametrize(
    ("version", "flags", "status", "message"),
    [
        ("11.1.0", ["--fp16"], 2, "TensorRT 11.1.0 takes its precision from the model"),
        ("10.3.0", ["--fp16", "--strongly-typed"], 2, "strongly typed"),
        ("8.6.1", ["--bf16"], 2, "--bf16 needs TensorRT 9.0"),
        ("8.4.1", ["--backend", "tensorrt"], 2, "too old"),
        ("8.5.2", ["--optimization-level", 5], 2, "--optimization-level needs TensorRT 8.6"),
        ("8.5.2", ["--max-aux-streams", 0], 2, "--max-aux-streams needs TensorRT 8.6"),
        ("8.5.2", ["--int8", "--calibration-cache", "absent"], 2, "cache absent does not exist"),
        ("8.5.2", ["--calibration-cache", __file__], 2, "no effect without --int8"),
        ("11.1.0", ["--calibration-cache", __file__], 2, "scales from Q/DQ nodes"),
        ("10.3.0", ["--workspace-mib", 0], 3, "Could not find any implementation"),
        ("10.3.0", ["--device", 3], 2, "no GPU 3"),
        ("10.3.0", ["--plugins", "absent.so"], 2, "Cannot load the plugin library absent.so"),
        ("10.3.0", ["--min-shapes", "x:4x4", "--max-shapes", "x:2x4"], 2, "min <= opt <= max"),
        ("10.3.0", ["--max-shapes", "x:2x4", "--shapes", "x:3x4"], 2, "outside the optimisation"),
        ("10.3.0", ["--min-shapes", "x:1x3", "--opt-shapes", "x:2x4"], 2, "1x3, but the model"),
    ],
)
def test_what_cannot_be_done_is_refused(tmp_path, version, flags, status, message):
    done = steadyrt("bench", models.dense(tmp_path), *flags, env=tensorrt(version), status=status)
    assert message in done.stderr


def test_the_precision_reported_is_the_one_that_was_built(tmp_path):
    bench = partial(as_json, "bench", models.dense(tmp_path), "--fp16", *QUICK)
    built, skipped = bench(env=tensorrt()), bench(env=tensorrt(STANDIN_NO_FP16_KERNELS="1"))
    assert built["build"]["precisions"] == {"fp16": 1}
    assert finding_ids(skipped) - finding_ids(built) >= {"precision-not-built"}


@pytest.mark.parametrize(("version", "tuned"), [("10.16.1.11", False), ("11.1.0", True)])
def test_trtexecs_defaults_follow_the_version(tmp_path, version, tuned):
    flags = (f"--onnx={models.dense(tmp_path)}", "--duration=0", "--warmUp=0")
    assert as_json("trtexec", *flags, env=tensorrt(version))["build"]["loop"] == {
        "regime": "pipelined",
        "streams": 1,
        "cuda_graph": tuned,
        "spin_wait": tuned,
        "transfers": not tuned,
        "idle_ms": 0,
        "rate_qps": None,
        "arrivals": None,
    }


def test_a_failed_capture_is_reported_and_the_record_says_no_graph(tmp_path):
    env = tensorrt(STANDIN_NOT_CAPTURABLE="1")
    record = as_json("bench", models.dense(tmp_path), "--cuda-graph", *QUICK, env=env)
    assert "cuda-graph-failed" in finding_ids(record)
    assert record["build"]["loop"]["cuda_graph"] is False


def test_an_engine_runs_at_its_opt_shapes_and_only_on_its_own_version(tmp_path):
    built_with(tmp_path, "10.3.0", "--minShapes=*:1x1", "--optShapes=*:2x3", "--maxShapes=*:4x9")
    engine = tmp_path / "m.engine"
    record = as_json("bench", engine, "--fp16", *QUICK, env=tensorrt())
    assert record["build"]["inputs"][0]["shapes"] == [[2, 3]]
    assert "option-without-effect" in finding_ids(record)
    assert "another version" in steadyrt("bench", engine, env=tensorrt("11.1.0"), status=2).stderr
    engine.write_bytes(engine.read_bytes()[:50])
    assert "damaged" in steadyrt("bench", engine, env=tensorrt(), status=2).stderr


def test_bench_only_reads_a_timing_cache_and_trtexec_updates_it(tmp_path):
    cache, copy, model = tmp_path / "old.cache", tmp_path / "new.cache", models.dense(tmp_path)
    cache.write_text("ptrt old")
    flags = ("--timing-cache", cache, "--save-timing-cache", copy)
    steadyrt("bench", model, *flags, *QUICK, env=tensorrt())
    assert (cache.read_text(), copy.read_text()) == ("ptrt old", "ptrt old +tactics")
    built_with(tmp_path, "10.3.0", f"--timingCacheFile={cache}")
    assert cache.read_text() == "ptrt old +tactics"


@pytest.mark.parametrize(
    ("text", "variables"),
    [("something else", {}), ("ptrt old", {"STANDIN_OTHER_CUDNN": "1"})],
    ids=["not attached", "only the log says so"],
)
def test_a_rejected_cache_stops_bench_and_is_a_warning_in_trtexec(tmp_path, text, variables):
    cache, model, env = tmp_path / "c", models.dense(tmp_path), tensorrt("8.5.3.1", **variables)
    cache.write_text(text)
    done = steadyrt("bench", model, "--timing-cache", cache, env=env, status=2)
    assert "rejected the timing cache" in done.stderr
    flags = (f"--onnx={model}", f"--timingCacheFile={cache}", "--duration=0")
    assert "timing-cache-rejected" in finding_ids(as_json("trtexec", *flags, env=env))
    assert cache.read_text() == text


@pytest.mark.parametrize("version", ["8.5.3.1", "8.6.1"])
def test_a_dynamic_engine_runs_on_several_streams_where_a_profile_serves_one(tmp_path, version):
    built_with(tmp_path, version, "--minShapes=*:1x1", "--optShapes=*:2x3", "--maxShapes=*:4x9")
    record = as_json("bench", tmp_path / "m.engine", "--streams", 3, *QUICK, env=tensorrt(version))
    assert record["build"]["loop"]["streams"] == 3


def test_a_detailed_engine_is_timed_without_its_detailed_markers(tmp_path):
    """The stand-in's detailed markers add 50 ms to each enqueue."""
    record = as_json("bench", models.dense(tmp_path), *QUICK, env=tensorrt())
    assert record["runs"][0]["enqueue_ms"]["min"] < 50


@pytest.mark.parametrize(
    ("version", "flags", "expected"),
    [
        ("8.5.3.1", [], {"FP16", *ON_DLA}),
        ("10.3.0", ["--int8"], {"INT8", *ON_DLA}),
        ("10.3.0", ["--allowGPUFallback"], {"FP16", "GPU_FALLBACK", *ON_DLA} - {"DIRECT_IO"}),
        ("11.1.0", [], {"DIRECT_IO"}),
    ],
)
def test_a_dla_build_has_trtexecs_flags(tmp_path, version, flags, expected):
    plan = built_with(tmp_path, version, "--useDLACore=0", "--noTF32", *flags)
    assert set(plan["flags"]) == expected


def test_compatible_engines_avoid_or_carry_plugins_and_name_their_host_code(tmp_path):
    plan = built_with(tmp_path, "8.6.1", "--hardwareCompatibilityLevel=ampere+")
    assert (plan["parser"], plan["plugins_to_serialize"]) == (["NATIVE_INSTANCENORM"], None)
    plan = built_with(tmp_path, "8.6.1", "--versionCompatible")
    assert plan["plugins_to_serialize"] == ["libnvinfer_vc_plugin.so"]
    done = steadyrt("bench", tmp_path / "m.engine", env=tensorrt("8.6.1"), status=2)
    assert "pass --version-compatible" in done.stderr


def test_the_range_of_a_shape_tensor_is_of_its_values(tmp_path):
    graph = "(float[1] x, int64[2] size) => (float[a, b] y) { y = Expand(x, size) }"
    ranges = ("--minShapes=size:1x2", "--optShapes=size:3x4", "--maxShapes=size:5x6")
    plan = built_with(tmp_path, "8.5.3.1", *ranges, graph=graph)
    assert plan["profile"] == {"size": [[1, 2], [3, 4], [5, 6]]}
    flags = ("--opt-shapes", "size:3x4x5")
    done = steadyrt("bench", tmp_path / "m.onnx", *flags, env=tensorrt(), status=2)
    assert "contains 2 sizes" in done.stderr


def test_fixed_inputs_get_a_profile_where_a_shape_depends_on_the_data(tmp_path):
    graph = "(float[6] x) => (int64[1, n] y) { y = NonZero(x) }"
    assert built_with(tmp_path, "8.5.3.1", graph=graph)["profile"] == {}
    # That profile serves one context, and a second context without it crashes TensorRT 8.5.
    record = as_json(
        "bench", tmp_path / "m.engine", "--streams", 2, *QUICK, env=tensorrt("8.5.3.1")
    )
    assert record["build"]["loop"]["streams"] == 2


@pytest.mark.parametrize("flag", ["--int8", "--inputIOFormats=int8:chw"])
def test_made_up_int8_ranges_are_trtexecs(tmp_path, flag):
    ranges = built_with(tmp_path, "8.5.3.1", flag, graph=POOLED)["ranges"]
    assert ranges == {"x": [-2, 2], "relu": [-4, 4], "pooled": [-2, 2], "y": [-4, 4]}


@pytest.mark.parametrize("algorithm", ["EntropyCalibration2", "MinMaxCalibration"])
def test_a_calibration_cache_reaches_the_builder_however_it_was_saved(tmp_path, algorithm):
    text, path = f"TRT-8503-{algorithm}\nx: 3c000000\nrelu: 3d000000\n", tmp_path / "calib"
    path.write_text(text.replace("\n", "\r\n\r\n"), "utf-8-sig")
    flags = ("--int8", f"--calib={path}", "--inputIOFormats=int8:chw")
    plan = built_with(tmp_path, "8.5.3.1", *flags, graph=POOLED)
    assert plan["int8_calibrator"] == text
    assert (plan["ranges"]["x"], plan["ranges"]["relu"]) == ([-127 / 128, 127 / 128], None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "does not start with"),
        ("TRT-8503-EntropyCalibration2\nother: 3c000000", "is for another model"),
        ("TRT-8503-EntropyCalibration2\nrelu: 0.5", "is damaged"),
    ],
)
def test_a_calibration_cache_that_would_not_be_used_is_refused(tmp_path, text, message):
    (tmp_path / "calib").write_text(text)
    flags = ("--int8", "--calibration-cache", tmp_path / "calib")
    model = models.write_model(tmp_path / "m.onnx", POOLED)
    assert message in steadyrt("bench", model, *flags, env=tensorrt(), status=2).stderr


def test_trtexec_drops_precision_flags_from_a_strongly_typed_build(tmp_path):
    flags = (f"--onnx={models.dense(tmp_path)}", "--stronglyTyped", "--fp16", "--skipInference")
    build = as_json("trtexec", *flags, env=tensorrt())
    assert (build["precisions"], finding_ids(build)) == ({"fp32": 1}, {"option-without-effect"})


def test_an_fp16_model_that_would_run_in_fp32_gets_a_warning(tmp_path):
    model = models.write_model(tmp_path / "m.onnx", "(float16[4] x) => (float16[4] y) {y = Neg(x)}")
    build = as_json("trtexec", f"--onnx={model}", "--skipInference", env=tensorrt("8.5.3.1"))
    assert [one["remedy"] for one in build["findings"]] == ["Pass --fp16."]


def test_an_operator_that_8_5_lacks_is_named_with_the_way_out():
    done = steadyrt("bench", "demo:encoder", "--shapes", "*:1x8", env=tensorrt("8.5.2"), status=3)
    assert "no LayerNormalization before 8.6. Export the model at opset 16" in done.stderr
