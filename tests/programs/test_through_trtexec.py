"""`--backend trtexec`, against the strict stand-in of each version."""

from pathlib import Path

import models
import numpy as np
import pytest

import steadyrt
from steadyrt.backends import registry
from steadyrt.backends.protocol import NotInstalled
from steadyrt.backends.tensorrt.backend import TensorRt
from steadyrt.records.options import Options
from steadyrt.runner.jobs import Request, read_model

FIVE_QUESTIONS = [*(pytest.param(v, marks=pytest.mark.slow) for v in ("8.0.1", "8.4.1")), "10.3.0"]
ALL = ["8.0.1", "8.2.5", "8.4.1", "8.5.3", "8.6.1", "10.3.0", "10.16.0", "11.0.0"]
BACKEND = {"backend": "trtexec"}
SHAPES = {"shapes": "x:3x4", **BACKEND}


@pytest.fixture
def model(tmp_path):
    return models.dense(tmp_path)


def ids(record):
    return {finding.id for finding in record.findings}


@pytest.mark.parametrize("version", ALL)
def test_the_loop_and_the_workspace_are_the_same_in_every_version(trtexec, model, version):
    trtexec(version)
    record = steadyrt.bench(model, runs=1, run_time=0.3, cuda_graph=True, transfers=False, **SHAPES)
    assert record.build.library_version == version
    # With trtexec's 16 MiB, the stand-in would take 1.5 ms.
    assert record.estimates.latency_ms.value == pytest.approx(1, rel=0.01)
    assert (record.estimates.h2d_ms, record.build.loop.cuda_graph) == (None, True)
    assert record.runs[0].queries > 100
    assert record.build.precisions == {"fp32": 1}


@pytest.mark.parametrize("version", FIVE_QUESTIONS)
def test_why_rebuilds_differ(trtexec, model, version):
    trtexec(version, 2, 0, 2)
    record = steadyrt.variance(model, builds=3, runs=2, **SHAPES)
    assert [build.variant for build in record.builds] == [2, 1, 2]
    assert [layer.kinds for layer in record.varying_layers] == [["tactic"]]
    assert record.outputs_printed == version.startswith("8.")


@pytest.mark.parametrize("version", FIVE_QUESTIONS)
def test_why_the_first_queries_are_slower(trtexec, model, version):
    trtexec(version, warmup=60)
    record = steadyrt.warmup(model, runs=3, rest=0, **SHAPES)
    assert all(run.steady_state.start_query == pytest.approx(60, abs=3) for run in record.runs)
    assert record.trtexec_flag.startswith("--warmUp=")


@pytest.mark.parametrize("version", FIVE_QUESTIONS)
def test_whether_outputs_are_bit_exact(trtexec, model, version):
    trtexec(version, 0, 3)
    record = steadyrt.determinism(model, runs=2, builds=2, require="process", **SHAPES)
    assert (record.levels.build.exact, record.levels.build.size) == (False, "rounding")
    assert [change.kinds for change in record.changed_tactics] == [["tactic"]]
    assert record.reference.size in (None, "rounding")
    # Six digits cannot show that FP32 values are equal.
    proven = True if version == "10.3.0" else None
    assert (record.levels.process.exact, record.gate.passed) == (proven, proven)


@pytest.mark.parametrize("version", FIVE_QUESTIONS)
def test_the_best_build_every_time(trtexec, model, version):
    trtexec(version, 2, 1, 3, 3)
    search = steadyrt.lock(model, lock="m.lock", builds=2, runs=2, **SHAPES)
    assert search.winner == 2
    rebuild = steadyrt.build(
        model, lock="m.lock", save_engine="m.engine", save_timing_cache="m.cache"
    )
    assert (rebuild.same_tactics, rebuild.timed, rebuild.misses) == (True, 0, [])
    is_raw = version == "10.3.0"
    assert (rebuild.same_bits, rebuild.same_digits) == ((True, None) if is_raw else (None, True))
    assert ("bits-not-verified" in ids(rebuild)) != is_raw
    compute_ms = steadyrt.bench("m.engine", runs=1, **SHAPES).estimates.compute_ms
    assert compute_ms.value == pytest.approx(1.1, rel=0.01)
    assert Path("m.cache").stat().st_size


@pytest.mark.parametrize("version", FIVE_QUESTIONS)
def test_what_the_numbers_mean(trtexec, model, version):
    trtexec(version)
    record = steadyrt.bench(model, runs=2, output="a.json", **SHAPES)
    parts = record.estimates.h2d_ms, record.estimates.compute_ms, record.estimates.d2h_ms
    assert record.estimates.latency_ms.value == pytest.approx(sum(p.value for p in parts), rel=1e-4)
    assert record.build.clocks["enqueue_ms"] == "host"
    assert steadyrt.explain("a.json").runs[0].compute_ms.mean == record.runs[0].compute_ms.mean


def test_a_difference_below_six_digits_is_found_from_8_6_and_never_called_exact(trtexec, tmp_path):
    graph = "(float[4] x) => (float[4] y) { y = Add(x, x) }"
    model, inputs = models.write_model(tmp_path / "m.onnx", graph), {"x": np.ones(4, np.float32)}
    found = {}
    for version in ("8.5.3", "8.6.1"):
        trtexec(version, 0, 1, error="ulp")
        record = steadyrt.determinism(model, levels="build", builds=2, inputs=inputs, **BACKEND)
        found[version] = record.levels.build.exact
    assert found == {"8.5.3": None, "8.6.1": False}


def test_fp16_outputs_are_proven_by_six_digits(trtexec, model):
    trtexec("8.4.1")
    flags = {"fp16": True, "output_formats": "fp16:chw", "levels": "process", "runs": 2}
    assert steadyrt.determinism(model, **flags, **SHAPES).levels.process.exact


@pytest.mark.parametrize("version", ["8.0.1", "8.5.3", "10.3.0"])
def test_inputs_arrive_with_their_names_and_in_the_engines_type(trtexec, tmp_path, version):
    graph = '(int64[n] "ids:0") => (int64[n] "y/0") { "y/0" = Add("ids:0", "ids:0") }'
    model, inputs = models.write_model(tmp_path / "m.onnx", graph), {"ids:0": np.arange(5, 9)}
    trtexec(version)
    record = steadyrt.determinism(model, levels="process", runs=2, inputs=inputs, **BACKEND)
    assert (record.outputs, record.reference.exact) == (["y/0"], True)


@pytest.mark.parametrize("version", ["8.0.1", "8.4.1"])
def test_a_foreign_cache_that_is_ignored_in_silence_is_noticed(trtexec, model, version):
    trtexec(version, 1)
    steadyrt.bench(model, runs=1, save_timing_cache="m.cache", **SHAPES)
    before = Path("m.cache").read_bytes()
    assert "timing-cache-missed" not in ids(
        steadyrt.bench(model, runs=1, timing_cache="m.cache", **SHAPES)
    )
    trtexec(version, gpu="Another GPU")
    with pytest.raises(steadyrt.InputError, match="rejected the timing cache"):
        steadyrt.bench(model, runs=1, timing_cache="m.cache", **SHAPES)
    trtexec(version, gpu="Another GPU", silent=1)
    assert "timing-cache-missed" in ids(
        steadyrt.bench(model, runs=1, timing_cache="m.cache", **SHAPES)
    )
    assert Path("m.cache").read_bytes() == before


def test_a_lock_is_for_one_version_and_gpu(trtexec, model):
    trtexec("8.4.1")
    steadyrt.lock(model, lock="m.lock", builds=1, runs=1, **SHAPES)
    for version, gpu in (("8.5.3", "NVIDIA Stand-in"), ("8.4.1", "Another GPU")):
        trtexec(version, gpu=gpu)
        with pytest.raises(steadyrt.InputError, match="no build for this machine"):
            steadyrt.build(model, lock="m.lock")


@pytest.mark.parametrize("version", ["8.2.5", "10.3.0"])
def test_profile_and_diff_work_from_its_exports(trtexec, model, version):
    trtexec(version, 0, 2, 1)
    for name in "ab":
        steadyrt.bench(model, runs=1, save_engine=f"{name}.engine", output=f"{name}.json", **SHAPES)
    assert steadyrt.diff("a.json", "b.json").changed[0].kinds == ["tactic"]
    assert steadyrt.diff("a.engine", "b.engine", trtexec="bin").changed[0].kinds == ["tactic"]
    record = steadyrt.profile(
        model, at=["x:1x4", "x:8x4"], runs=1, export_profile="p.json", **BACKEND
    )
    assert [one.layers_ms.value for one in record.profiles] == pytest.approx([1.1, 1.1], rel=0.02)
    assert steadyrt.explain("p.1.json").profiles[0].iterations > 100


@pytest.mark.parametrize(
    ("version", "keywords", "said"),
    [
        ("8.0.1", {"profiling_verbosity": "none"}, "--profiling-verbosity needs trtexec 8.2"),
        ("8.4.1", {"optimization_level": 5}, "--optimization-level needs TensorRT 8.6"),
        ("8.6.1", {"bf16": True}, "--bf16 needs"),
        ("11.0.0", {"fp16": True}, "takes its precision from the model"),
        ("10.3.0", {"threads": 1}, "does not support --threads"),
        ("10.3.0", {"input_formats": "fp16:chw32"}, "the layout chw"),
        ("10.3.0", {"inputs": "samples"}, "runs one sample"),
        ("10.3.0", {"trtexec": "absent"}, "does not exist"),
        ("10.3.0", {"trtexec": "/bin/echo"}, "is not the trtexec"),
    ],
)
def test_what_a_version_lacks_is_refused_by_name(trtexec, model, version, keywords, said):
    calls = trtexec(version)
    Path("samples").mkdir()
    for name in "ab":
        np.save(f"samples/{name}", np.ones((3, 4)))
    with pytest.raises(steadyrt.InputError, match=said):
        steadyrt.bench(model, **keywords, **SHAPES)
    assert not any("--onnx" in str(call) for call in calls())


def test_every_builder_option_is_a_flag_that_trtexec_takes(trtexec, model):
    calls = trtexec("10.16.0")
    options = {"fp16": True, "bf16": True, "no_tf32": True, "sparsity": True, "max_tactics": 5}
    options |= {"optimization_level": 0, "max_aux_streams": 0, "timing_iterations": 2}
    options |= {"workspace_mib": 512.5, "tactic_sources": "-CUDNN", "streams": 2, "device": 0}
    options |= {"min_shapes": "x:1x4", "max_shapes": "x:8x4", "no_compilation_cache": True}
    steadyrt.bench(model, runs=1, **options, **SHAPES)
    (build,) = (call for call in calls() if "--onnx" in str(call))
    expected = ["--builderOptimizationLevel=0", "--memPoolSize=workspace:512.5", "--infStreams=2"]
    assert {*expected, "--maxShapes=x:8x4", "--shapes=x:3x4", "--device=0"} <= set(build)


def test_an_engines_dynamic_shape_is_not_guessed(trtexec, model):
    trtexec("8.5.3")
    ranges = {"min_shapes": "x:1x4", "max_shapes": "x:8x4"}
    steadyrt.bench(model, runs=1, save_engine="m.engine", **ranges, **SHAPES)
    with pytest.raises(steadyrt.InputError, match="guessed the sizes for x"):
        steadyrt.bench("m.engine", **BACKEND)
    assert steadyrt.bench("m.engine", runs=1, **SHAPES).build.inputs[0].shapes == [[3, 4]]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"fail": "abort"}, "status 134"),
        ({"fail": "failed"}, "Could not find any implementation"),
        ({"fail": "silent"}, "without PASSED"),
        ({"gpu": "none"}, "cannot use a GPU"),
    ],
)
def test_each_way_to_fail_is_an_error(trtexec, model, settings, said):
    trtexec("8.5.3", **settings)
    with pytest.raises(steadyrt.SteadyrtError, match=said):
        steadyrt.bench(model, **SHAPES)


def test_it_is_the_default_only_where_it_is_the_only_tensorrt(trtexec, model, monkeypatch):

    def chosen(gpu, bindings, **options):
        def start(*_):
            if not bindings:
                raise NotInstalled("TensorRT is not installed")

        monkeypatch.setattr(registry, "has_gpu", lambda: gpu)
        monkeypatch.setattr(TensorRt, "__init__", start)
        task, *_ = read_model(Request(str(model), Options(**options), []), Path.cwd())
        name, _, findings = registry.choose_backend(task)
        return name, *(finding.id for finding in findings)

    trtexec("8.4.1")
    assert chosen(gpu=True, bindings=False) == ("trtexec", "trtexec-used")
    assert chosen(gpu=True, bindings=True) == ("tensorrt",)
    assert chosen(gpu=False, bindings=False) == ("onnxruntime",)
    assert chosen(gpu=True, bindings=False, threads=1) == ("onnxruntime", "gpu-not-used")
    assert chosen(gpu=True, bindings=True, trtexec="bin/trtexec") == ("trtexec",)


@pytest.mark.parametrize("version", ["8.4.1", "10.3.0"])
def test_nan_in_a_scalar_output_is_reported(trtexec, tmp_path, version):
    trtexec(version)
    graph = """(float[4] x) => (float y) {
        zero = Sub(x, x) nan = Div(zero, zero) y = ReduceSum<keepdims = 0>(nan) }"""
    model = models.write_model(tmp_path / "nan.onnx", graph)
    assert "non-finite-outputs" in ids(steadyrt.bench(model, runs=1, run_time=0.1, **BACKEND))


def test_an_int8_input_is_not_fed_as_fp32(trtexec, tmp_path):
    trtexec("8.4.1")
    graph = "(int8[4] x) => (float[4] y) { y = Cast<to = 1>(x) }"
    with pytest.raises(steadyrt.InputError, match="turns an INT8 input into FP32"):
        steadyrt.bench(models.write_model(tmp_path / "m.onnx", graph), **BACKEND)
