"""The backend against a stand-in for each TensorRT version, through the real commands."""

import json
from functools import partial

import models
import pytest
from command import QUICK, as_json, environment, finding_ids, steadyrt

VERSIONS = ["8.6.1", "10.3.0", "10.16.1.11", "11.1.0"]


def tensorrt(version="10.3.0", **variables):
    return environment("gpu", STANDIN_TENSORRT=version, **variables)


def built_with(folder, version, *flags):
    """What the builder was told."""
    model, engine = models.embedding(folder), folder / "m.engine"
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
    assert set(plan["flags"]) == {"FP16", "BF16", "INT8", "SPARSE_WEIGHTS"}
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
        ("8.5.2", ["--backend", "tensorrt"], 2, "too old"),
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
    built, passed_over = bench(env=tensorrt()), bench(env=tensorrt(STANDIN_NO_FP16_KERNELS="1"))
    assert built["build"]["precisions"] == {"fp16": 1}
    assert finding_ids(passed_over) - finding_ids(built) >= {"precision-not-built"}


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

    cache.write_text("something else")
    flags = (f"--onnx={model}", f"--timingCacheFile={cache}")
    assert "rejected" in steadyrt("trtexec", *flags, env=tensorrt(), status=2).stderr
    assert cache.read_text() == "something else"
