"""Both sides get the same inputs, and planted errors in their outputs are found."""

import sys

import numpy as np
import pytest
from command import steadyrt
from files import ids, message, write_runs
from models import write_model

from steadyrt import InputError, compare, load, to_text
from steadyrt.commands.compare.disagreement import PLAIN_ERROR, relative_errors
from steadyrt.render.views import sections_of

BRIEF = {"runs": 1, "run_time": 0.01, "interleave": False}
BRIEF_FLAGS = "--runs", "1", "--run-time", "0.01", "--no-interleave"
WEIGHTS = np.random.default_rng(0).normal(size=(16, 32)).astype(np.float32)
NOISY = WEIGHTS + np.random.default_rng(1).normal(0, 0.1, WEIGHTS.shape).astype(np.float32)
BROKEN = np.roll(WEIGHTS, 1, axis=1)


@pytest.fixture
def model(tmp_path):
    def write(name, w=WEIGHTS, batch="batch", x="x", y="y", kind="float", body=None):
        signature = f"({kind}[{batch}, {len(w)}] {x}) => (float[{batch}, {w.shape[1]}] {y})"
        body = body or f"f = Cast<to = 1>({x})\n{y} = MatMul(f, w)"
        return write_model(tmp_path / f"{name}.onnx", f"{signature} {{ {body} }}", w=w)

    return write


def headline(record):
    return sections_of(record)[0].answer[0]


def test_the_headline_names_a_broken_model_and_not_a_noisy_one(model):
    a = model("a")
    broken = compare(a, model("broken", BROKEN), **BRIEF)
    assert headline(broken).startswith("The outputs of B disagree with those of A")
    assert (broken.gate, broken.sides[1].accuracy.passed) == (None, None)
    noisy = compare(a, model("noisy", NOISY), **BRIEF)
    assert 0.98 < noisy.sides[1].accuracy.cosine < 0.999
    assert "disagree" not in to_text(noisy)


def test_nothing_is_checked_if_that_is_turned_off_or_the_model_is_the_same(model):
    a = model("a")
    assert not compare(a, model("b", BROKEN), no_reference=True, **BRIEF).sides[1].accuracy
    assert not compare(a, {"model": a, "threads": 1}, **BRIEF).sides[1].accuracy
    with pytest.raises(InputError, match="--min-cosine would have no effect"):
        compare(a, a, no_reference=True, min_cosine=0.9)


@pytest.mark.parametrize("weights", [WEIGHTS[:8], WEIGHTS[:, :8]], ids=["inputs", "outputs"])
def test_unrelated_models_get_only_a_note(model, weights):
    record = compare(model("a"), model("b", weights), allow="input-shapes", **BRIEF)
    (note,) = (one for one in record.findings if one.id.startswith("outputs-"))
    assert (note.id, note.severity) == ("outputs-not-compared", "info")


def test_a_fault_in_the_default_check_leaves_the_times(model, monkeypatch):
    def fail(*_):
        raise MemoryError("no room")

    monkeypatch.setattr("steadyrt.commands.compare.outputs.judge_accuracy", fail)
    record = compare(model("a"), model("b", NOISY), **BRIEF)
    assert record.ratio.value > 0
    assert "no room" in message(record, "outputs-not-compared")


def test_random_outputs_are_not_called_a_disagreement(model):
    body = "f = MatMul(x, w)\ny = RandomNormalLike(f)"
    record = compare(model("a", body=body), model("b", NOISY, body=body), **BRIEF)
    assert "change from call to call" in message(record, "outputs-not-compared")
    assert "outputs-disagree" not in ids(record)


@pytest.mark.parametrize(
    "other",
    [{"x": "pixels", "y": "logits"}, {"kind": "float16"}, {"batch": 3}],
    ids=["names", "fp16-inputs", "batch"],
)
@pytest.mark.parametrize("is_first", [False, True])
def test_both_sides_see_the_same_values(model, other, is_first):
    sides = [model("a", batch=2), model("b", **{"batch": 2} | other)][:: -1 if is_first else 1]
    # The rounding of FP16 inputs alone would be a hundred times this tolerance.
    record = compare(*sides, atol=1e-5, allow="input-shapes", **BRIEF)
    assert record.gate.passed
    assert record.sides[1].outputs.is_cut == ("batch" in other)


def test_a_fault_that_only_a_larger_batch_has_is_found(model):
    body = "f = MatMul(x, w)\ny = ReduceMean<axes = [0]>(f)"
    mixing = model("b", body=body.replace("y =", "m =") + "\ns = Shape(f)\ny = Expand(m, s)")
    record = compare(model("a", batch=1), {"model": mixing, "batch": 4}, min_cosine=0.99, **BRIEF)
    assert (record.gate.passed, record.sides[1].outputs.inputs_of) == (False, "B")


def test_rounding_is_judged_by_the_narrower_precision(model):
    half = model("a", body="f = MatMul(x, w)\nh = Cast<to = 10>(f)\ny = Cast<to = 1>(h)")
    record = compare(half, model("b", WEIGHTS * np.float32(1.002)), within_rounding=True, **BRIEF)
    assert (record.gate.passed, record.sides[1].outputs.precision) == (True, "fp16")


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        (["--min-cosine", "0.98"], 0),
        (["--min-cosine", "0.9999"], 1),
        (["--within-rounding", "--bisect"], 1),
    ],
)
def test_a_limit_sets_the_exit_code(model, tmp_path, flags, status):
    sides, saved = (model("a"), model("b", NOISY)), tmp_path / "saved.json"
    shown = steadyrt("compare", *sides, *flags, *BRIEF_FLAGS, "-o", saved, status=status).stdout
    assert "lowest cosine similarity 0.99" in " ".join(shown.split())
    assert load(saved).gate.limit is None


@pytest.mark.parametrize(("flags", "status"), [([], 4), (["--bisect"], 125)])
def test_saved_sides_leave_a_limit_undecided(tmp_path, rng, flags, status):
    sides = [write_runs(tmp_path / name, rng, [1, 1.001, 1.002]) for name in "ab"]
    shown = steadyrt("compare", *sides, "--within-rounding", *flags, status=status).stdout
    assert "contain no outputs" in " ".join(shown.split())


def test_a_named_reference_judges_every_side_with_the_users_score(model, tmp_path):
    score = tmp_path / "metric.py"
    score.write_text("def f(new, old):\n    return -abs(new['y'] - old['y']).max()\n")
    reference = model("reference", batch=1, x="other")
    limits = {"reference": reference, "score": f"{score}:f", "min_score": -0.01}
    record = compare(model("a", BROKEN), model("b"), batch=2, **limits, **BRIEF)
    assert [side.accuracy.passed for side in record.sides] == [False, True]
    assert record.sides[0].accuracy.score < -1
    assert headline(record).startswith("The gate failed: the outputs of A do not meet")


def test_a_missing_output_is_not_a_pass(model, tmp_path):
    graph = "(float[1, 16] x) => (float[1, 32] y, float[1, 32] z) { y = MatMul(x, w)\nz = Neg(y) }"
    sides = write_model(tmp_path / "two.onnx", graph, w=WEIGHTS), model("one", batch=1)
    assert compare(*sides, within_rounding=True, **BRIEF).gate.passed is None
    assert compare(*sides, within_rounding=True, allow="unpaired-outputs", **BRIEF).gate.passed


@pytest.mark.parametrize(("other", "passed"), [("same", True), ("else", None)])
def test_programs_pass_only_with_equal_bytes(tmp_path, other, passed):
    (script := tmp_path / "app.py").write_text(
        "import os, sys\n"
        "open(os.environ['STEADYRT_TIMES'], 'w').write('latency_ms\\n' + '1.0\\n1.1\\n' * 9)\n"
        "open(os.environ['STEADYRT_OUTPUTS'], 'w').write(sys.argv[1])\n"
    )
    sides = [f"cmd:{sys.executable} {script} {word}" for word in ("same", other)]
    assert compare(*sides, within_rounding=True, runs=1).gate.passed is passed


def test_an_export_is_checked_at_the_shapes_and_values_of_the_example(tmp_path, model):
    pytest.importorskip("torch")
    np.save(tmp_path / "w.npy", WEIGHTS)
    (tmp_path / "exported.py").write_text(
        "import numpy, torch\n"
        "def make():\n"
        "    layer = torch.nn.Linear(16, 32, bias=False)\n"
        f"    layer.weight.data = torch.tensor(numpy.load({str(tmp_path / 'w.npy')!r}).T)\n"
        "    return layer, (torch.randn(3, 16),)\n"
    )
    export = model("export", x="features")
    record = compare(f"{tmp_path}/exported.py:make", export, within_rounding=True, **BRIEF)
    assert (record.gate.passed, record.sides[1].outputs.inputs_of) == (True, "A")
    assert record.sides[1].builds[0].build.inputs[0].shapes == [[3, 16]]


@pytest.mark.parametrize(
    ("expected", "found", "disagrees"),
    [
        (WEIGHTS, NOISY, False),
        (WEIGHTS, WEIGHTS * 255, True),
        (WEIGHTS, WEIGHTS * np.nan, True),
        (WEIGHTS * 0, WEIGHTS * 0, False),
        (np.arange(8), np.arange(8) + 1, True),
        (np.arange(8, dtype="u1"), np.arange(8, dtype="u1") + 1, False),
        (np.array([3]), np.array([4]), False),
    ],
)
def test_what_counts_as_a_plain_disagreement(expected, found, disagrees):
    errors = relative_errors([({"y": expected}, {"y": found})])
    assert (errors.get("y", 0) > PLAIN_ERROR) == disagrees


def test_a_broken_side_is_not_recommended(model):
    sides = model("a"), model("b", BROKEN), model("c", NOISY)
    record = compare(*sides, **BRIEF)
    assert {record.ranking.best, record.ranking.others[0].label} == {"A", "C"}
    assert f"Left out for outputs that disagree: {sides[1]}." in headline(record)
