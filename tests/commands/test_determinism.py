import os
from pathlib import Path

import faults
import models
import numpy as np
import onnx
import pytest
from command import as_json, environment, finding_ids, steadyrt
from files import ids, message

import steadyrt as api
from steadyrt.commands.determinism import check
from steadyrt.records.determinism import BATCH_LEVELS, LEVELS

FACTORIES = Path(__file__).parents[1] / "torch_factories.py"
FEW = {"runs": 2, "builds": 2, "calls": 20, "samples": 2}
BARE = FEW | {"reference": False, "remedies": False}


def on_cpu(path, **keywords):
    return api.determinism(path, backend="onnxruntime", **BARE | keywords)


def own_faults(record):
    levels = record.levels.named().items()
    return {n: one.first_layer for n, one in levels if one.exact is False and not one.follows}


def test_a_clean_model_is_exact_and_says_what_its_trials_rule_out(tmp_path):
    flags = ("--backend", "onnxruntime", "--runs", 3, "--builds", 2, "--require", "call,process")
    path = faults.planted(tmp_path, faults.none, 500)
    record = as_json("determinism", path, *flags, "-o", tmp_path / "record.json")
    assert list(record["levels"]) == list(LEVELS)
    for name in ("call", "process", "concurrency", "batch_neighbours", "build"):
        level = record["levels"][name]
        assert (level["exact"], level["first_layer"]) == (True, None)
        assert (1 - level["rules_out"]) ** level["tries"] == pytest.approx(0.05)
    assert record["levels"]["process"]["tries"] == 2
    assert record["levels"]["machine"]["exact"] is None
    assert record["reference"]["size"] in (None, "rounding")
    assert record["gate"]["passed"]
    text = api.to_text(api.load(tmp_path / "record.json"))
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("nodes", [10, 500])
def test_a_random_node_differs_by_call_and_the_rest_follows(tmp_path, nodes):
    record = on_cpu(faults.planted(tmp_path, faults.random, nodes), levels="process,batch_size")
    assert own_faults(record) == {"call": "fault"}
    assert (record.levels.process.follows, record.levels.process.first_layer) == ("call", "fault")
    assert len(record.levels.call.location.inherit) == nodes - int(nodes * 0.3) - 1
    assert [hazard.nodes for hazard in record.hazards] == [["fault"]]


@pytest.mark.slow
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a race needs two cores")
@pytest.mark.parametrize("nodes", [10, 500])
def test_a_scatter_races_on_several_threads_and_one_thread_cures_it(tmp_path, nodes):
    path, remedies = faults.planted(tmp_path, faults.scatter, nodes), nodes == 10
    record = on_cpu(path, threads=2, shapes="x:6x32", levels="call", calls=200, remedies=remedies)
    assert own_faults(record) == {"call": "fault"}
    assert [(r.flags, r.fixed) for r in record.remedies] == [("--threads 1", ["call"])] * remedies
    assert all(r.time_ratio.low < r.time_ratio.value < r.time_ratio.high for r in record.remedies)


@pytest.mark.parametrize(
    ("fault", "nodes", "batch"),
    [(faults.leak, 10, "batch"), (faults.leak, 500, "batch"), (faults.leak_downwards, 10, 3)],
)
def test_a_leak_between_rows_is_named(tmp_path, fault, nodes, batch):
    record = on_cpu(faults.planted(tmp_path, fault, nodes, batch=batch), levels="batch")
    assert own_faults(record) == {"batch_neighbours": "fault"}
    position = record.levels.batch_position
    assert (position.exact, position.first_layer) == (False, "fault")
    assert record.levels.batch_size.applies == (batch == "batch")
    assert message(record, "rows-leak").startswith("A request" if batch == "batch" else "If axis 0")


@pytest.mark.parametrize("batch", ["3", "batch", "unk__1"])
def test_a_vector_with_a_value_for_each_row_moves_with_the_rows(tmp_path, rng, batch):
    graph = f"""(float[{batch}, 5] x, float[{batch}] length) => (float[{batch}, 5] y) {{
        column = Unsqueeze(length, last)  y = Div(x, column) }}"""
    path = models.write_model(tmp_path / "m.onnx", graph, last=np.array([1]))
    inputs = {"x": rng.random((3, 5)), "length": np.array([1, 2, 3])}
    record = on_cpu(path, levels="batch_position", inputs=inputs)
    assert (record.levels.batch_position.exact, record.batch_axes) == (True, {"x": 0, "length": 0})


@pytest.mark.parametrize(
    ("fault", "level"), [(faults.position, "batch_position"), (faults.size, "batch_size")]
)
def test_position_and_size_are_distinguished_from_a_leak(tmp_path, fault, level):
    record = on_cpu(faults.planted(tmp_path, fault), levels="batch", batch_sizes=[2, 8])
    assert own_faults(record) == {level: "fault"}
    assert record.levels.batch_neighbours.exact


def test_random_numbers_that_never_reach_the_output_are_not_blamed(tmp_path):
    record = on_cpu(faults.planted(tmp_path, faults.healed, 60), levels="call")
    assert [origin.layer for origin in record.levels.call.location.origins] == ["fault"]


def test_tensors_are_exposed_in_a_model_with_external_weights(tmp_path):
    path = faults.planted(tmp_path, faults.random)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w", size_threshold=0)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert own_faults(on_cpu(path, levels="call")) == {"call": "fault"}
    assert before == {file: file.read_bytes() for file in tmp_path.iterdir()}


def test_the_record_is_not_written_over_external_weights(tmp_path):
    path, weights = faults.planted(tmp_path, faults.none), tmp_path / "w.json"
    onnx.save(
        onnx.load(path), path, save_as_external_data=True, location="w.json", size_threshold=0
    )
    before = weights.read_bytes()
    with pytest.raises(api.InputError, match=r"w\.json"):
        on_cpu(path, levels="call", output=weights)
    assert weights.read_bytes() == before


def test_an_interrupted_check_keeps_its_levels_and_passes_no_gate(tmp_path, monkeypatch):
    def interrupt(request, samples, model, status):
        status("running the reference")
        raise KeyboardInterrupt

    monkeypatch.setattr(check, "run_reference", interrupt)
    with pytest.raises(api.Interrupted) as caught:
        on_cpu(models.ones(tmp_path), levels="process", require="process", reference=True)
    record = caught.value.record
    assert (record.levels.process.exact, record.gate.passed) == (True, None)
    assert (record.stop.reason, record.devices) == ("interrupted", [])


def test_every_type_and_a_shape_that_values_decide(tmp_path):
    graph = """(bfloat16[batch, 5] x) => (float16[batch, 5] h, bfloat16[batch, 5] b,
            bool[batch, 5] positive, int64[batch, 1] best, int64[2, n] found, float[batch, 5] nan) {
        f = Cast<to = 1>(x)  h = Cast<to = 10>(f)  b = Identity(x)  negative = Neg(f)
        positive = Greater(f, negative)  best = ArgMax<axis = 1>(f)  found = NonZero(positive)
        nan = Sqrt(f)
    }"""
    record = on_cpu(models.write_model(tmp_path / "m.onnx", graph), reference=True)
    levels = record.levels.named().items()
    assert [name for name, level in levels if not level.exact] == [*BATCH_LEVELS, "machine"]
    assert not any(level.differences for _, level in levels)
    assert list(record.levels.batch_position.uncompared) == ["found"]
    assert record.reference.exact
    assert {"non-finite-outputs", "output-not-compared"} <= set(ids(record))


def test_a_shape_that_changes_by_chance_is_a_large_difference(tmp_path):
    graph = """(float[64] x) => (int64[1, n] y) {
        [draw] noise = RandomNormalLike(x)  positive = Relu(noise)  y = NonZero(positive) }"""
    record = on_cpu(models.write_model(tmp_path / "m.onnx", graph), levels="batch")
    assert (own_faults(record), record.levels.call.size) == ({"call": "draw"}, "large")
    assert not record.levels.batch_position.applies


def test_a_model_that_takes_no_other_batch_keeps_its_other_levels(tmp_path):
    graph = "(float[batch, 4] x) => (float[1, 4] y) { y = Reshape(x, one) }"
    path = models.write_model(tmp_path / "m.onnx", graph, one=np.array([1, 4]))
    record = on_cpu(path, levels="batch", require="batch_size")
    assert (record.levels.call.exact, record.levels.batch_size.exact) == (True, None)
    assert record.gate.failed == ["batch_size"]
    assert "level-not-tested" in ids(record)


@pytest.mark.parametrize(
    ("flags", "status"), [((), 1), (("--atol", 0.01), 1), (("--atol", 1), 0)], ids=str
)
def test_the_gate_sets_the_exit_code(tmp_path, flags, status):
    quick = ("--backend", "onnxruntime", "--levels", "call", "--no-locate", "--no-reference")
    path = faults.planted(tmp_path, faults.random)
    record = as_json(
        "determinism", path, *quick, "--no-remedies", "--require", "call", *flags, status=status
    )
    assert ("gate-failed" in finding_ids(record)) == bool(status)


def test_a_wrong_engine_is_distinguished_from_rounding(tmp_path):
    """The stand-in writes nothing to its output."""
    path = models.write_model(tmp_path / "m.onnx", "(float[4] x) => (float[4] y) { y = Exp(x) }")
    env = environment("gpu", STANDIN_TENSORRT="10.3.0")
    flags = ("--levels", "concurrency", "--calls", 8, "--no-remedies", "--require", "reference")
    record = as_json("determinism", path, *flags, "--no-locate", env=env, status=1)
    assert record["unwritten"] == {"output": 4}
    assert record["reference"]["size"] == "large"
    assert record["gate"]["failed"] == ["call", "reference"]


@pytest.mark.preload("torch._dynamo")
@pytest.mark.parametrize(
    ("factory", "options", "expected"),
    [
        ("leaks", {"levels": "batch_neighbours"}, {"batch_neighbours": "2/mean"}),
        ("jitters", {"levels": "call"}, {"call": "2/rand_like"}),
        ("half_written", {"levels": "call"}, {"call": "copy_"}),
        ("other_weights_each_time", {"levels": "process"}, {"process": "addmm"}),
        ("every_type", {"levels": "concurrency,batch", "reference": True}, {}),
    ],
)
def test_pytorch_names_its_own_operators(factory, options, expected):
    pytest.importorskip("torch")
    record = api.determinism(f"{FACTORIES}:{factory}", provider="cpu", **BARE | options)
    assert own_faults(record) == expected
    assert record.unwritten == ({"output": 6} if factory == "half_written" else {})


@pytest.mark.preload("torch._inductor.compile_fx")
@pytest.mark.slow
def test_inductor_names_its_own_operators():
    pytest.importorskip("torch")
    options = {"provider": "cpu", "levels": "call", "compile": "default"}
    record = api.determinism(f"{FACTORIES}:jitters", **BARE | options)
    assert (own_faults(record), record.unwritten) == ({"call": "randint"}, {})


@pytest.mark.preload("torch._dynamo")
def test_an_exported_program_is_scanned_and_watched(tmp_path):
    torch = pytest.importorskip("torch")
    import torch_factories

    model, x = torch_factories.jitters()
    torch.export.save(torch.export.export(model.eval(), (x,)), tmp_path / "m.pt2")
    record = api.determinism(tmp_path / "m.pt2", provider="cpu", levels="call", **BARE)
    assert own_faults(record) == {"call": "rand_like"}
    assert [hazard.nodes for hazard in record.hazards] == [["rand_like"]]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--require", "moon"), "Choose from: call"),
        (("--require", "machine"), "--against"),
        (("--runs", 1), "nothing to compare"),
        (("--atol", "nan"), "--atol cannot be"),
        (("--ulp", -1), "--ulp cannot be"),
        (("--batch-sizes", "1,x"), "--batch-sizes cannot be"),
        (("--batch-axis", 7), "No input has an axis 7"),
        (("--cuda-graph",), "nothing is timed"),
        (("--against", "missing.json"), "does not exist"),
        (("--require", "reference", "--no-reference"), "cannot be met"),
    ],
)
def test_bad_flags_are_refused(flags, words):
    done = steadyrt("determinism", "demo:tiny", "--backend", "onnxruntime", *flags, status=2)
    assert words in done.stderr
