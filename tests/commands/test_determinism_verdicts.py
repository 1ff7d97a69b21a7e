"""`determinism` passes only what it has compared, and leads with its worst result."""

from pathlib import Path

import models
import numpy as np
import pytest
from command import as_json, lucky_tensorrt, steadyrt
from files import ids, words

import steadyrt as api
from steadyrt.commands.determinism.view import sections
from steadyrt.runner.reference import ReferenceOutputs, pair_names

FACTORIES = Path(__file__).parents[1] / "unusual_factories.py"
BARE = {"calls": 4, "samples": 1, "runs": 2, "reference": False, "remedies": False, "locate": False}
TORCH = pytest.mark.preload("torch._dynamo")


def on_onnx(path, **keywords):
    return api.determinism(path, **{"backend": "onnxruntime", "levels": "call"} | BARE | keywords)


def on_torch(factory, file=FACTORIES, **keywords):
    pytest.importorskip("torch")
    keywords = {"provider": "cpu", "levels": "call"} | BARE | keywords
    return api.determinism(f"{file}:{factory}", **keywords)


def headline(record):
    return sections(record, None)[0].answer[0]


def scaled(folder, name, factor, outputs="y"):
    graph = f"(float[2, 3] x) => (float[2, 3] {outputs}) {{ {outputs} = Mul(x, w) }}"
    return models.write_model(folder / name, graph, w=np.float32(factor))


def test_outputs_that_are_all_nan_are_refused_or_undecided(tmp_path):
    path = scaled(tmp_path, "nan.onnx", np.nan)
    with pytest.raises(api.InputError, match="Pass real --inputs"):
        on_onnx(path)
    record = on_onnx(path, inputs=np.ones((2, 3)), require="call")
    assert (record.gate.passed, record.levels.call.exact, record.outputs) == (None, None, [])
    assert headline(record).startswith("Undecided")


@pytest.mark.parametrize(("flags", "status"), [((), 4), (("--bisect",), 125)])
def test_a_named_level_that_does_not_apply_leaves_the_gate_undecided(tmp_path, flags, status):
    asked = ("--backend", "onnxruntime", "--levels", "batch_size", "--require", "all", *flags)
    path = scaled(tmp_path, "m.onnx", 2)
    done = steadyrt("determinism", path, *asked, "--calls", 2, "--no-reference", status=status)
    text = " ".join(done.stdout.split())
    assert "batch_size could not be checked (the batch is fixed at 2)" in text
    assert "bit-exact" not in text


def test_an_output_without_rows_is_undecided_unless_it_is_constant(tmp_path):
    graph = """(float[batch, 3] x) => (float[batch, 3] y, float total, float constant) {
        y = Neg(x)  total = ReduceMax<keepdims = 0>(x)  constant = Identity(w) }"""
    path = models.write_model(tmp_path / "m.onnx", graph, w=np.float32(1))
    record = on_onnx(path, levels="batch_neighbours", require="all", samples=2)
    assert (record.gate.passed, record.gate.undecided) == (None, ["batch_neighbours"])
    assert list(record.levels.batch_neighbours.uncompared) == ["total"]


def test_a_named_reference_is_part_of_the_gate_and_of_the_headline(tmp_path):
    good = scaled(tmp_path, "good.onnx", 2)
    wrong = on_onnx(scaled(tmp_path, "bad.onnx", 3), reference=good, require="all")
    assert (wrong.gate.passed, wrong.gate.failed) == (False, ["reference"])
    assert headline(wrong).startswith(f"Outputs differ from those of {good}")
    assert "report it" not in words(wrong)
    close = on_onnx(scaled(tmp_path, "close.onnx", 2.000001, "z"), reference=good, require="all")
    assert (close.gate.passed, close.reference.paired) == (True, {"z": "y"})


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        (["scores", "boxes"], ["output.aux", "output.boxes", "output.scores"], [2, 1]),
        (["logits", "hidden"], ["output.0", "output.1"], [0, 1]),
        (["logits", "hidden"], ["output.logits", "output.1", "output.2"], [0, None]),
    ],
)
def test_an_exports_outputs_are_paired_with_its_models(ours, theirs, expected):
    pairs = pair_names(ours, theirs)
    assert [theirs.index(pairs[name]) if name in pairs else None for name in ours] == expected


def test_a_reference_that_lacks_an_output_gives_no_verdict():
    one = np.ones(2)
    found = ReferenceOutputs("it", [{"a": one}]).compare([{"a": one, "b": one}], None)
    assert (found.exact, found.reason) == (None, "it has no output b, only a")


def test_the_suggested_lock_command_has_the_users_arguments_and_runs(tmp_path):
    env = lucky_tensorrt(tmp_path, *({"tactic": 1 + n % 2} for n in range(20)))
    np.save(tmp_path / "my input.npy", np.ones(4, np.float32))
    own = ("--backend", "tensorrt", "--no-tf32", "--no-reference", "--inputs", "my input.npy")
    few = ("--levels", "build", "--builds", 2, "--calls", 2, "--no-locate", "--no-remedies")
    name = models.ones(tmp_path).name
    record = as_json("determinism", name, *own, *few, env=env, cwd=tmp_path)
    assert record["lock_command"] == ["steadyrt", "lock", name, "--lock", "model.lock", *own]
    quick = ("--builds", 1, "--runs", 1, "--run-time", 0.05)
    assert as_json(*record["lock_command"][1:], *quick, env=env, cwd=tmp_path)["verified"]


@TORCH
def test_a_tensor_in_a_plain_object_is_compared():
    record = on_torch("random_in_an_object", require="all")
    assert record.outputs == ["output.scores", "output.boxes.tensor"]
    assert (record.gate.passed, record.levels.call.size) == (False, "large")
    assert "compared output.scores and output.boxes.tensor" in words(record)


@TORCH
def test_an_output_that_cannot_be_read_is_named():
    record = on_torch("returns_a_generator", require="all")
    assert (record.gate.passed, "gate-undecided" in ids(record)) == (None, True)
    assert "output.1 could not be compared" in headline(record)


@TORCH
def test_a_list_by_image_gets_the_batch_levels():
    assert on_torch("detector", levels="batch", require="all").gate.passed
    leaking = on_torch("leaking_detector", levels="batch_neighbours,batch_position")
    assert list(leaking.levels.own_differences()) == ["batch_neighbours"]


@TORCH
def test_a_cache_of_the_first_query_differs_by_process():
    levels = on_torch("keeps_its_first_scale", levels="process").levels
    assert (levels.call.exact, levels.process.size) == (True, "large")


@TORCH
def test_threads_are_a_level_and_are_not_blamed_on_the_machine(tmp_path):
    saved = tmp_path / "f.json"
    record = on_torch("depends_on_threads", levels="threads", threads=1, save_fingerprint=saved)
    assert headline(record).startswith("Outputs differ with the number of threads")
    record = on_torch("depends_on_threads", threads=2, against=saved, remedies=True)
    assert "with --threads 1, they are the same" in headline(record)
    assert "machine to machine" not in words(record)


@TORCH
@pytest.mark.slow
def test_a_fingerprint_refuses_other_code_and_other_buffers(tmp_path, monkeypatch):
    code, saved = tmp_path / "model.py", tmp_path / "f.json"
    code.write_text("import torch\ndef make(): return (lambda x: x * 2), torch.ones(3)\n")
    on_torch("make", code, save_fingerprint=saved)
    code.write_text(code.read_text().replace("2", "2.5"))
    with pytest.raises(api.InputError, match=r"another model: the code of .* has changed"):
        on_torch("make", code, against=saved)
    monkeypatch.setenv("LIMIT", "6")
    on_torch("with_a_limit", save_fingerprint=saved)
    monkeypatch.setenv("LIMIT", "3")
    with pytest.raises(api.InputError, match=r"another model: .* in its tensor limit"):
        on_torch("with_a_limit", against=saved)


@TORCH
@pytest.mark.parametrize(("good", "start"), [(2, "a later one failed"), (30, "Call 31 failed")])
def test_a_failure_on_an_input_that_ran_before_is_told_as_such(monkeypatch, good, start):
    monkeypatch.setenv("GOOD_CALLS", str(good))
    with pytest.raises(api.RunError, match=f"{start}.*IndexError.*unusual_factories.py line"):
        on_torch("fails_later", calls=40)


def test_a_quantised_models_difference_is_given_as_a_figure(tmp_path):
    graph = """(float[batch, 8] x) => (float[batch, 8] y) {
        q, scale, zero = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, scale, zero) }"""
    record = on_onnx(models.write_model(tmp_path / "m.onnx", graph), levels="batch_neighbours")
    (found,) = record.levels.batch_neighbours.differences
    assert f"by up to {found.of_scale:.2g} of their scale" in headline(record)


def test_the_advice_for_a_known_operator_is_its_own(tmp_path):
    graph = "(float[4] x) => (float[4] y) { y = RandomUniformLike(x) }"
    record = on_onnx(models.write_model(tmp_path / "m.onnx", graph), locate=True)
    assert record.findings[0].remedy == "Feed the numbers as an input."


def test_a_check_that_runs_out_of_time_shows_its_trials_and_cannot_pass(tmp_path):
    saved = tmp_path / "f.json"
    keywords = {"levels": "call,process", "require": "call", "reference": True, "max_time": 1e-3}
    record = on_onnx(models.dense(tmp_path), save_fingerprint=saved, **keywords)
    assert (record.levels.call.exact, record.levels.process.tries) == (True, 0)
    assert (record.stop.reason, record.gate.passed) == ("max-time", None)
    assert record.reference.exact is None
    assert "check-incomplete" in ids(record)
    assert "process could not be checked" in headline(record)
    assert saved.exists()
    assert any(finding.remedy == "Raise --max-time." for finding in record.findings)
    assert on_onnx(models.dense(tmp_path), **keywords | {"max_time": 600}).gate.passed
