"""`lock` writes nothing that it has not shown to be right, and overwrites no other build."""

import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import models
import numpy as np
import pytest
from command import QUICK, as_json, lucky_tensorrt, steadyrt
from files import ids

import steadyrt as api
from steadyrt.commands.lock import winner
from steadyrt.errors import RunError
from steadyrt.runner import rounds
from steadyrt.runner.built_model import Process
from steadyrt.stats.differences import lowest_cosine

ONE = {"backend": "onnxruntime", "threads": 1, "optimization_level": 3}
ONE |= {"runs": 1, "run_time": 0.02, "max_time": 1}
SCORES = "(float[batch, 16] x) => (float[batch, 8] y) { y = MatMul(x, w) }"
LABELS = "(float[32, 16] x) => (int64[32, 1] y) { s = MatMul(x, w)  y = ArgMax<axis = 1>(s) }"
QUANTISED = """(float[batch, 16] x) => (float[batch, 8] y) {
    q = QuantizeLinear(x, step)  d = DequantizeLinear(q, step)  y = MatMul(d, w)
}"""


def model(folder, name, graph, seed=0, **constants):
    weights = np.random.default_rng(seed).normal(size=(16, 8)).astype(np.float32)
    return models.write_model(folder / f"{name}.onnx", graph, w=weights, **constants)


def refusal(*arguments, **keywords):
    with pytest.raises(api.MismatchError) as caught:
        api.lock(*arguments, **ONE | keywords)
    assert not keywords["lock"].exists()
    (finding,) = (one for one in caught.value.record.findings if one.id == "nothing-locked")
    return finding


def test_the_lowest_cosine_is_that_of_the_worst_item():
    expected = np.float32([[1, 0], [0, 1], [0, 0], [3, np.inf]])
    found = np.float32([[2, 0], [1, 1], [0, 0], [3, np.inf]])
    assert lowest_cosine(expected, found) == pytest.approx(0.5**0.5)
    assert lowest_cosine(expected[:1], 0 * found[:1]) == 0
    assert lowest_cosine(np.float32([[1], [0]]), np.float32([[1], [1]])) == pytest.approx(0.5**0.5)
    assert lowest_cosine(np.float32([1]), np.float32([100])) is None


def test_a_quantised_model_needs_a_limit_and_each_suggested_one_accepts_it(tmp_path, rng):
    step, lock = np.float32(1 / 16), tmp_path / "m.lock"
    good = model(tmp_path, "good", QUANTISED, step=step)
    common = {"lock": lock, "inputs": rng.random((4, 16), np.float32) + 0.01}
    common["reference"] = model(tmp_path, "fp32", SCORES)
    finding = refusal(good, **common)
    assert re.search(r"cosine similarity 0\.99\d+, top-1 agreement \d+%", finding.message)
    limits = re.findall(r"--(min-cosine|atol) (\S+)", finding.remedy)
    assert [flag for flag, _ in limits] == ["min-cosine", "atol"]
    for flag, value in limits:
        assert api.lock(good, **common, **ONE, **{flag.replace("-", "_"): float(value)}).verified

    lock.unlink()
    broken = model(tmp_path, "broken", QUANTISED, seed=1, step=step)
    assert "under --min-cosine 0.99" in refusal(broken, **common, min_cosine=0.99).message


def test_one_generated_sample_does_not_show_an_agreement(tmp_path, rng):
    signed = QUANTISED.replace(", step)", ", step, zero)")
    good = model(tmp_path, "good", signed, step=np.float32(1 / 64), zero=np.int8(0))
    common = {"lock": tmp_path / "m.lock", "reference": model(tmp_path, "fp32", SCORES)}
    assert "Pass --inputs" in refusal(good, **common, min_agreement=0.01).message
    inputs = rng.random((4, 16), np.float32)
    assert api.lock(good, **common, **ONE, inputs=inputs, min_agreement=0.01).verified


@pytest.mark.parametrize("limit", [{}, {"min_cosine": 0.01}])
def test_other_labels_are_refused(tmp_path, limit):
    ours, theirs = (model(tmp_path, f"m{seed}", LABELS, seed) for seed in (0, 1))
    assert "labels" in refusal(ours, lock=tmp_path / "m.lock", reference=theirs, **limit).message


@pytest.mark.parametrize("flags", [{"atol": 1e-6}, {"reference": False}])
def test_outputs_that_are_all_nan_are_refused(tmp_path, flags):
    graph = "(float[4] x) => (float[4] y) { a = Sub(x, two)  y = Sqrt(a) }"
    path = models.write_model(tmp_path / "m.onnx", graph, two=np.float32(2))
    assert "--inputs" in refusal(path, lock=tmp_path / "m.lock", **flags).remedy


def test_an_output_that_the_reference_lacks_is_not_passed_unchecked(tmp_path):
    graph = "(float[2, 16] x) => (float[2, 8] y, float[2, 16] z) { y = MatMul(x, w)  z = Neg(x) }"
    ours, theirs = model(tmp_path, "two", graph), model(tmp_path, "one", SCORES)
    with pytest.raises(api.InputError, match=r"has no output z, only y.*--no-reference"):
        api.lock(ours, lock=tmp_path / "m.lock", reference=theirs, **ONE)


@pytest.mark.parametrize(
    ("graph", "flags", "words"),
    [
        ("output = Plugin(x)", (), "Accuracy cannot be checked"),
        ("output = Relu(x)", ("--int8", "--no-reference"), "INT8 scales are made up"),
    ],
)
def test_a_build_that_cannot_be_shown_right_is_refused(tmp_path, graph, flags, words):
    path = models.write_model(tmp_path / "m.onnx", f"(float[4] x) => (float[4] output) {{{graph}}}")
    arguments = ("lock", path, "--lock", tmp_path / "m.lock", *flags)
    assert words in steadyrt(*arguments, env=lucky_tensorrt(tmp_path), status=2).stderr
    assert not list(tmp_path.glob("m.lock*"))


def test_a_winner_that_fresh_runs_show_to_be_slower_gives_way(tmp_path, monkeypatch):
    """Level 1 takes half the time in the race, and twice the time afterwards."""

    def play(trials, *_):
        is_fresh = any(trial.rebuild for trial in trials)
        levels = (trial.request.options.optimization_level for trial in trials)
        return [1.0 if level == 3 else 2.0 if is_fresh else 0.5 for level in levels]

    monkeypatch.setattr(winner, "time_round", play)
    flags = ONE | {"runs": 3, "grid": {"optimization_level": [3, 1]}}
    record = api.lock(models.ones(tmp_path), lock=tmp_path / "m.lock", **flags)
    assert record.options.optimization_level == 3
    assert [one.rejected_for for one in record.candidates] == [None, "speed"]


def test_a_process_that_dies_in_the_race_is_reported(tmp_path, monkeypatch):
    load, deaths = Process.wait_until_loaded, [RunError("Run 1 was killed by SIGKILL.")]

    def die_once(process):
        if deaths:
            raise deaths.pop()
        load(process)

    def interleave(*arguments):
        monkeypatch.setattr(Process, "wait_until_loaded", die_once)
        return real(*arguments)

    real = rounds.interleave
    monkeypatch.setattr(rounds, "interleave", interleave)
    flags = ONE | {"grid": {"optimization_level": [3, 1]}}
    record = api.lock(models.ones(tmp_path), lock=tmp_path / "m.lock", **flags)
    (finding,) = (one for one in record.findings if one.id == "alternated")
    assert record.verified
    assert "SIGKILL" in finding.message


@pytest.mark.parametrize(
    "change",
    [{"shapes": "x:3x4"}, {"optimization_level": 1}, {"inputs": np.zeros((2, 4), "f4")}],
    ids=lambda change: next(iter(change)),
)
def test_a_build_for_other_conditions_is_replaced_only_on_request(tmp_path, change):
    path, lock = models.dense(tmp_path), tmp_path / "m.lock"
    first = ONE | ({"shapes": "x:2x4"} if "shapes" in change else {"inputs": np.ones((2, 4), "f4")})
    api.lock(path, lock=lock, **first)
    api.lock(path, lock=lock, **first)
    before = lock.read_bytes()
    with pytest.raises(api.InputError, match=r"with other (options|inputs).*--replace"):
        api.lock(path, lock=lock, **first | change)
    assert lock.read_bytes() == before
    api.lock(path, lock=lock, replace=True, **first | change)
    assert lock.read_bytes() != before


@pytest.mark.slow
def test_the_lock_of_a_factory_whose_code_changed_is_replaced_only_on_request(tmp_path):
    source = "import torch\ndef make():\n    return lambda x: x.clamp(max={}), torch.ones(4)\n"
    file, flags = tmp_path / "clamp.py", {"threads": 1, "runs": 1, "run_time": 0.02}
    flags |= {"lock": tmp_path / "m.lock", "reference": False}
    file.write_text(source.format(5))
    api.lock(f"{file}:make", **flags)
    file.write_text(source.format(50))
    with pytest.raises(api.InputError, match=r"other code.*--replace"):
        api.lock(f"{file}:make", **flags)


def test_two_searches_on_one_file_lose_neither(tmp_path):
    lock, paths = tmp_path / "m.lock", (models.ones(tmp_path), models.chain(tmp_path, 1))
    with ThreadPoolExecutor(2) as pool:
        searches = [pool.submit(api.lock, path, lock=lock, **ONE) for path in paths]
    (refused,) = filter(None, (one.exception() for one in searches))
    assert "is for another model" in str(refused)
    (won,) = (path for path, one in zip(paths, searches, strict=True) if not one.exception())
    assert api.build(won, lock=lock, load=False).verified
    assert [path.name for path in tmp_path.glob("m.lock*")] == ["m.lock"]


def test_a_search_starts_again_if_its_saved_builds_cannot_be_made_again(tmp_path, monkeypatch):
    path, lock = models.ones(tmp_path), tmp_path / "m.lock"
    with monkeypatch.context() as patch:
        patch.setattr(winner.Race, "run", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        with pytest.raises(api.Interrupted):
            api.lock(path, lock=lock, **ONE)
    # As if the model's code had changed, which no digest of its weights shows.
    saved = json.loads((tmp_path / "m.lock.search").read_text())
    saved["entries"]["1"]["queries"][0]["outputs"]["output"] = "float32 4 0123456789abcdef"
    (tmp_path / "m.lock.search").write_text(json.dumps(saved))
    record = api.lock(path, lock=lock, **ONE)
    assert (record.verified, record.resumed) == (True, 0)
    assert "search-restarted" in ids(record)


def test_the_suggested_command_keeps_the_inputs_and_the_limits(tmp_path, rng):
    np.save(tmp_path / "x.npy", rng.random((3, 16), np.float32))
    old, new = (model(tmp_path, f"week{seed}", SCORES, seed).name for seed in (1, 2))
    given = ("--lock", "m.lock", "--inputs", "x.npy")
    flags = ("--backend", "onnxruntime", "--threads", 1, "--optimization-level", 3)
    steadyrt("lock", old, *given, *flags, "--min-cosine", 0.9, *QUICK, cwd=tmp_path)
    said = steadyrt("build", new, *given, cwd=tmp_path, status=2).stderr
    command = shlex.split(said.partition("To lock this one: steadyrt")[2])
    steadyrt(*command, *QUICK, cwd=tmp_path)
    assert '"--min-cosine"' in (tmp_path / "m.lock").read_text()
    assert as_json("build", new, *given, cwd=tmp_path)["same_bits"]
