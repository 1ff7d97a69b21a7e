"""The gate of `compare` passes only on whole evidence, from sides that were measured alike."""

import re
import shlex

import files
import models
import numpy as np
import pytest
from command import QUICK, as_json, finding_ids, lucky_tensorrt, steadyrt
from files import RECORD_FORMAT_1, ids, message, words, write_runs
from msgspec import structs

import steadyrt as api
from steadyrt.backends.registry import gpu_not_used
from steadyrt.commands.compare.gate import judge_gate

GATE = ("--fail-if-slower", "5%")
CPU = {"backend": "onnxruntime", "runs": 2, "run_time": 0.03}


@pytest.fixture
def sides(tmp_path, rng):
    """Two folders whose gate passes."""
    return [write_runs(tmp_path / name, rng, rng.normal(1, 0.002, 5)) for name in "ab"]


def write_logs(folder, rng, *statuses):
    folder.mkdir()
    for number, status in enumerate(statuses):
        summary = files.summary(rng.normal(1, 0.005, 50)) if status == "PASSED" else "Starting"
        (folder / f"run{number}.log").write_text(files.log(summary, status=status))
    return folder


@pytest.mark.parametrize(("flags", "status"), [((), 4), (("--bisect",), 125)])
def test_an_undecided_gate_has_its_own_exit_code(sides, flags, status):
    lone = (side / "run0.csv" for side in sides)
    record = as_json("compare", *lone, *GATE, *flags, status=status)
    assert (record["gate"]["passed"], "gate-undecided" in finding_ids(record)) == (None, True)


def test_bisect_skips_a_commit_that_cannot_be_measured(sides):
    steadyrt("compare", sides[0], "not-yet-added.onnx", *GATE, "--bisect", status=125)
    steadyrt("compare", *sides, "--bisect", status=2)


@pytest.mark.parametrize("status", ["FAILED", None])
def test_failed_runs_fail_the_new_side_and_leave_the_baseline_in_doubt(tmp_path, rng, status):
    whole = write_logs(tmp_path / "whole", rng, *["PASSED"] * 5)
    broken = write_logs(tmp_path / "broken", rng, *["PASSED"] * 4, status)
    assert api.compare(whole, broken, fail_if_slower="5%").gate.passed is False
    record = api.compare(broken, whole, fail_if_slower="5%")
    assert record.gate.passed is None
    names = re.search(r"--allow (\S*failed-runs\S*)", message(record, "gate-undecided"))[1]
    assert api.compare(broken, whole, fail_if_slower="5%", allow=names).gate.passed


def test_a_record_whose_measurement_failed_does_not_pass(tmp_path):
    record = api.load(RECORD_FORMAT_1)
    record.stop = structs.replace(record.stop, reason="failed")
    api.save(record, tmp_path / "new.json")
    assert (
        api.compare(RECORD_FORMAT_1, tmp_path / "new.json", fail_if_slower="50%").gate.passed
        is False
    )


def test_outputs_that_are_not_numbers_do_not_pass(tmp_path):
    record = api.load(RECORD_FORMAT_1)
    record.runs[0].non_finite_outputs = ["logits"]
    api.save(record, tmp_path / "new.json")
    record = api.compare(RECORD_FORMAT_1, tmp_path / "new.json", fail_if_slower="50%")
    assert "outputs of B contain NaN" in message(record, "gate-undecided")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("server.pid", "90210\n"),
        ("memory.txt", "".join(f"{90210 + n}\n" for n in range(400))),
        ("run5.csv", ""),
        ("run5.csv", "Segmentation fault\n"),
        ("run5.csv", "latency_ms\n" + "1.001\n0.999\n" * 100 + "nan\n"),
    ],
    ids=["one row", "other numbers", "empty", "no times", "a failed query"],
)
def test_a_stray_file_never_ends_in_a_pass(sides, name, text):
    (sides[0] / name).write_text(text)
    record = api.compare(*sides, unit="ms", fail_if_slower="5%")
    assert (record.gate.passed, record.verdict != "faster") == (None, True)
    assert name in words(record)


def test_a_file_of_one_row_does_not_hide_a_slowdown(sides, tmp_path, rng):
    (sides[0] / "server.pid").write_text("90210\n")
    slow = write_runs(tmp_path / "slow", rng, rng.normal(1.2, 0.002, 5))
    record = api.compare(sides[0], slow, unit="ms", fail_if_slower="5%")
    assert (record.gate.passed, record.ratio.value) == (False, pytest.approx(1.2, abs=0.01))


def test_notes_beside_the_runs_do_not_stop_a_pass(sides):
    (sides[1] / "README.md").write_text("Measured on Monday.\n")
    (sides[1] / "run0.err").touch()
    assert api.compare(*sides, fail_if_slower="5%").gate.passed


def test_no_verdict_rests_on_a_guessed_unit(sides, tmp_path, rng):
    (seconds := tmp_path / "seconds").mkdir()
    for number in range(5):
        (seconds / f"{number}.txt").write_text("\n".join(map(str, rng.normal(0.002, 1e-5, 99))))
    assert steadyrt("compare", sides[0], seconds, *GATE, status=2).stderr.count("--unit") == 1
    assert api.compare(sides[0], seconds, unit="s").ratio.value == pytest.approx(2, abs=0.02)


def test_a_gate_that_passed_leads_the_report(tmp_path, rng):
    a, b = (write_runs(tmp_path / name, rng, [1, 1.03, 0.97, 1.01]) for name in "ab")
    record = api.compare(a, b, fail_if_slower="25%")
    assert (record.verdict, record.gate.passed) == ("inconclusive", True)
    markdown = api.report(record).markdown
    assert "inconclusive" not in markdown
    assert markdown.index("The gate passed") < markdown.index("No difference was found")
    assert "fail_if_slower='25%'" in markdown


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("baseline")
    api.bench(models.dense(folder), shapes="x:64x4", threads=1, output=folder / "b.json", **CPU)
    return folder / "b.json"


def test_a_saved_baseline_gives_its_shapes_to_the_model(baseline, tmp_path):
    record = api.compare(baseline, models.dense(tmp_path), threads=1, **CPU)
    assert record.sides[1].builds[0].build.inputs[0].shapes == [[64, 4]]
    assert (record.differences, record.contrasts[0].comparable) == ([], True)


def test_a_baselines_shapes_go_with_the_models_input_values(tmp_path):
    graph = """(float[batch, frames] x, int64[1] length) => (float[batch, n] y) {
        y = Slice(x, zero, length, one)
    }"""
    model = models.write_model(tmp_path / "m.onnx", graph, zero=np.array([0]), one=np.array([1]))
    given = {"inputs": {"length": 30}, **CPU}
    api.bench(model, shapes="x:2x40", output=tmp_path / "b.json", **given)
    record = api.compare(tmp_path / "b.json", model, **given)
    assert (record.differences, "input x 2x40 float32" in words(record)) == ([], True)
    assert "Raise --max-time" not in words(record)


@pytest.mark.parametrize(
    ("keywords", "name"),
    [
        ({"threads": 1, "shapes": "x:2x4"}, "input-shapes"),
        ({}, "threads"),
        ({"threads": 1, "shapes": "x:64x4", "inputs": "x:0"}, "inputs"),
        ({"threads": 1, "optimization_level": 0}, "optimization-level"),
    ],
)
def test_a_model_that_differs_from_the_baseline_gets_no_verdict(baseline, tmp_path, keywords, name):
    record = api.compare(baseline, models.dense(tmp_path), fail_if_slower="100%", **CPU, **keywords)
    assert ([found.name for found in record.differences], record.gate.passed) == ([name], None)
    assert "there is no verdict" in words(record)
    assert "times as long" not in words(record)


def test_a_folder_that_has_grown_since_the_baseline_is_another_workload(tmp_path):
    model, folder = models.dense(tmp_path), tmp_path / "samples"
    folder.mkdir()
    for number in range(3):
        np.save(folder / f"{number}.npy", np.ones((1, 4), np.float32))
        if number == 1:
            api.bench(model, inputs=folder, output=tmp_path / "b.json", **CPU)
    record = api.compare(tmp_path / "b.json", model, inputs=folder, **CPU)
    assert "2 samples from samples in A, 3 samples" in message(record, "not-comparable")


def test_a_file_with_other_values_than_the_baseline_had_is_another_workload(tmp_path):
    model, file, saved = models.dense(tmp_path), tmp_path / "x.npy", tmp_path / "b.json"
    np.save(file, np.ones((1, 4), np.float32))
    api.bench(model, inputs=file, output=saved, **CPU)
    assert "not-comparable" not in ids(api.compare(saved, model, inputs=file, **CPU))
    np.save(file, np.zeros((1, 4), np.float32))
    record = api.compare(saved, model, inputs=file, **CPU)
    assert "other values for x" in message(record, "not-comparable")


def test_samples_that_were_not_timed_leave_the_gate_undecided(baseline, tmp_path):
    record = api.load(baseline)
    record.build.inputs[0] = structs.replace(record.build.inputs[0], samples=3)
    for run in record.runs:
        run.samples = structs.replace(run.samples, sample=np.arange(len(run.samples.start_ms)) % 2)
    api.save(record, path := tmp_path / "part.json")
    for run in record.runs:
        run.samples.latency_ms[:] *= 100
    api.save(record, tmp_path / "slow.json")
    record = api.compare(tmp_path / "slow.json", path, fail_if_slower="5%")
    assert "--allow untimed-samples" in message(record, "gate-undecided")


def test_models_of_other_shapes_get_a_verdict_only_with_the_flag_that_is_named(tmp_path):
    graph = "(float[{0}, 4] x) => (float[{0}, 4] y) {{ y = Tanh(x) }}"
    pair = [models.write_model(tmp_path / f"{n}.onnx", graph.format(n)) for n in (64, 2)]
    arguments = ("compare", *pair, "--backend", "onnxruntime", *QUICK)
    said = " ".join(steadyrt(*arguments, status=4).stdout.split())
    assert "input shapes (64x4 in A, 2x4 in B)" in said
    record = as_json(*arguments, *shlex.split(re.search(r"pass (--allow [\w,-]+)", said)[1]))
    assert record["contrasts"][0]["comparable"]
    assert "difference-allowed" in finding_ids(record)


def test_a_graph_that_was_not_captured_gets_no_verdict_and_no_further_builds(tmp_path):
    env = lucky_tensorrt(tmp_path, {}, {}) | {"STANDIN_NOT_CAPTURABLE": "1"}
    model = models.dense(tmp_path)
    record = as_json("compare", model, f"{model} --cuda-graph", *QUICK, env=env, status=4)
    assert [found["name"] for found in record["differences"]] == ["cuda-graph"]
    assert [len(side["builds"]) for side in record["sides"]] == [1, 1]


def test_a_baseline_whose_own_runs_differ_gets_no_further_rounds(tmp_path, rng):
    mixed = write_runs(tmp_path / "mixed", rng, [1, 1, 1, 50])
    record = api.compare(mixed, models.dense(tmp_path), **CPU)
    assert [found.name for found in record.differences] == ["outlying-runs"]
    assert len(record.sides[1].builds[0].runs) == 1


def test_a_cpu_that_nobody_asked_for_does_not_pass_for_the_gpu():
    record = api.compare(RECORD_FORMAT_1, RECORD_FORMAT_1, fail_if_slower="50%")
    assert record.gate.passed
    record.sides[1].live = True
    record.sides[1].builds[0].build.findings.append(gpu_not_used("Install TensorRT."))
    gate, (why,) = judge_gate(record, 0.5, "")
    assert (gate.passed, "B ran on the CPU" in why.message) == (None, True)


def test_advice_on_files_names_no_flag_for_live_runs(tmp_path, rng):
    for name in "ab":
        (tmp_path / name).mkdir()
        for number in range(3):
            times = [1 + row / 300 + rng.normal(0, 0.001) for row in range(600)]
            (tmp_path / name / f"{number}.csv").write_text("ms\n" + "\n".join(map(str, times)))
    a, b = tmp_path / "a", tmp_path / "b"
    for record in (api.compare(a, b), api.variance(from_=a), api.warmup(from_=a)):
        assert "unsteady" in ids(record)
        assert not re.search("--run-time|models themselves", words(record))


@pytest.mark.parametrize("arguments", ["", " 1000"])
def test_a_program_is_named_as_one(tmp_path, arguments):
    (program := tmp_path / "app").write_text("#!/bin/sh\n")
    program.chmod(0o755)
    with pytest.raises(api.InputError, match="is a program"):
        api.compare(f"{program}{arguments}", f"{program}{arguments}")
    with pytest.raises(api.InputError, match="is a program"):
        api.bench(f"{program}{arguments}")
