import files
import models
import pytest
from command import QUICK, as_json, finding_ids, lucky_tensorrt, steadyrt
from files import RECORD_FORMAT_1, ids, message, write_runs
from msgspec import structs
from planted import covers

from steadyrt import InputError, compare, load, save, to_text


@pytest.fixture
def side(tmp_path, rng):
    def write(name, mean_ms, runs=8, process_sd=0.002):
        return write_runs(tmp_path / name, rng, mean_ms * rng.normal(1, process_sd, runs))

    return write


@pytest.mark.parametrize(
    ("ratio", "process_sd", "verdict"),
    [
        (1.03, 0.002, "slower"),
        (0.97, 0.002, "faster"),
        (1, 0.002, "equivalent"),
        (1, 0.03, "inconclusive"),
    ],
)
def test_folders_of_runs_get_each_verdict(side, ratio, process_sd, verdict):
    record = compare(side("a", 2, 8, process_sd), side("b", 2 * ratio, 6, process_sd))
    assert (record.verdict, record.contrasts[0].units) == (verdict, (8, 6))
    assert covers(record.ratio, ratio)
    assert verdict in to_text(record)
    assert "not-interleaved" in ids(record)


def test_one_run_a_side_is_inconclusive_however_far_apart(side):
    record = compare(side("a", 1, runs=1) / "run0.csv", side("b", 2), fail_if_slower="2%")
    assert (record.verdict, record.ratio.low, record.gate.passed) == ("inconclusive", None, None)
    assert "A has one run" in message(record, "too-few-runs")
    assert "five or more runs of each" in message(record, "too-few-runs")


def test_builds_are_the_unit_where_a_side_has_several(side, tmp_path):
    for number, (a_ms, b_ms) in enumerate([(1, 1.04), (1.05, 1.01), (0.97, 1.05)]):
        side(f"a/build{number}", a_ms)
        side(f"b/build{number}", b_ms)
    record = compare(tmp_path / "a", tmp_path / "b")
    assert (record.verdict, record.contrasts[0].unit) == ("inconclusive", "build")
    assert "more builds" in message(record, "inconclusive")
    lucky = compare(tmp_path / "a/build0", tmp_path / "b/build0")
    assert (lucky.verdict, "one-build" in ids(lucky)) == ("slower", True)


@pytest.mark.parametrize(
    ("b_ms", "limit", "status", "passed"),
    [
        (1.05, "2%", 1, False),
        (1.05, "10%", 0, True),
        (0.9, "0", 0, True),
        (1.008, "0.3%", 1, False),
    ],
)
def test_the_gate(side, tmp_path, b_ms, limit, status, passed):
    sides = side("a", 1), side("b", b_ms)
    path = tmp_path / "record.json"
    record = as_json("compare", *sides, "--fail-if-slower", limit, "-o", path, status=status)
    assert record["gate"]["passed"] is load(path).gate.passed is passed
    assert ("gate-failed" in finding_ids(record)) is not passed
    assert record["verdict"] != "equivalent"


def test_a_third_side_widens_the_intervals_and_can_fail_the_gate(side):
    a, b = side("a", 1), side("b", 1)
    record = compare(a, b, side("c", 1.1), fail_if_slower=0.02)
    assert record.ratio.margin > 1.15 * compare(a, b).ratio.margin
    assert "C is " in message(record, "gate-failed")


def test_records_from_different_machines_are_flagged(tmp_path):
    record = load(RECORD_FORMAT_1)
    record.environment = structs.replace(record.environment, gpu_driver="535.1")
    record.build.device = structs.replace(record.build.device, name="NVIDIA L4")
    save(record, tmp_path / "other.json")
    said = message(compare(RECORD_FORMAT_1, tmp_path / "other.json"), "not-comparable")
    assert "device (NVIDIA H200 in A, NVIDIA L4 in B)" in said
    assert "535.1 in B" in said
    assert "not-comparable" not in ids(compare(RECORD_FORMAT_1, RECORD_FORMAT_1))


def test_compute_times_are_not_compared_with_latencies(tmp_path, rng):
    for name in "ab":
        (tmp_path / name).mkdir()
    for number in range(4):
        times = rng.normal(1, 0.001, (2, 100))
        (tmp_path / f"a/{number}.log").write_text(files.log(files.summary(times[0], h2d=0.5)))
        (tmp_path / f"b/{number}.csv").write_text("compute_ms\n" + "\n".join(map(str, times[1])))
    record = compare(tmp_path / "a", tmp_path / "b")
    assert (record.metric, record.verdict) == ("compute", "equivalent")


@pytest.mark.real_processes
def test_live_models_take_turns_in_fresh_processes(tmp_path):
    small, large = (models.chain(tmp_path, layers) for layers in (2, 20))
    path = tmp_path / "record.json.gz"
    record = compare(
        small,
        {"model": large, "optimization_level": 0},
        threads=1,
        runs=3,
        run_time=0.1,
        metric="median",
        output=path,
    )
    assert record == load(path)
    assert record.ratio.value > 3
    assert record.sides[1].name == f"{large} --optimization-level 0"
    assert [(s.options.threads, s.options.optimization_level) for s in record.sides] == [
        (1, None),
        (1, 0),
    ]
    a, b = (side.builds[0].runs[0].measured.samples for side in record.sides)
    owners = [
        owner for _, owner in sorted([(t, 0) for t in a.start_ms] + [(t, 1) for t in b.start_ms])
    ]
    assert sum(map(int.__ne__, owners, owners[1:])) >= 4


def test_a_model_against_a_saved_baseline(tmp_path):
    model, baseline = models.dense(tmp_path), tmp_path / "baseline.json"
    steadyrt("bench", model, *QUICK, "--threads", 1, "-o", baseline)
    record = as_json("compare", baseline, f"{model} --threads 1 --shapes 'x:2x4'", *QUICK)
    assert (record["design"], record["contrasts"][0]["paired"]) == ("separate", False)
    assert (record["differences"], record["sides"][1]["own_options"]) == ([], ["shapes", "threads"])


def test_an_autotuning_builder_is_rebuilt_so_that_luck_is_no_verdict(tmp_path):
    times_ms = [1.1, 0.9, 0.9, 1.1, 1, 1, 1.05, 0.95, 0.95, 1.05]
    env, model = lucky_tensorrt(tmp_path, *({"ms": ms} for ms in times_ms)), models.dense(tmp_path)
    flags = ("--runs", 1, "--run-time", 0.05, "--metric", "median")
    record = as_json("compare", model, model, *flags, env=env)
    assert (record["verdict"], record["contrasts"][0]["unit"]) == ("inconclusive", "build")
    assert [len(side["builds"]) for side in record["sides"]] == [5, 5]
    assert {"throttled", "shared-throttling"} <= finding_ids(record)


def test_one_build_each_is_said_to_be_so(tmp_path):
    env, model = lucky_tensorrt(tmp_path, {}, {}), models.dense(tmp_path)
    flags = ("--builds", 1, "--no-interleave", *QUICK, "--metric", "median")
    record = as_json("compare", model, f"{model} --fp16", *flags, env=env)
    assert record["ratio"]["value"] == pytest.approx(0.9 / 1.4, abs=0.05)
    assert (record["design"], "one-build" in finding_ids(record)) == ("alternating", True)


def test_sides_too_large_for_the_host_are_never_loaded_together(monkeypatch):
    monkeypatch.setattr("steadyrt.runner.rounds.available_bytes", lambda: 2**20)
    record = compare("demo:tiny", "demo:tiny", runs=1, run_time=0.05, backend="onnxruntime")
    assert (record.design, "alternated" in ids(record)) == ("alternating", True)


@pytest.mark.parametrize(
    ("sides", "keywords", "cause"),
    [
        (["demo:tiny"], {}, "from 2 to 26"),
        (["demo:tiny", "gone.onnx"], {}, "gone.onnx does not exist"),
        (["demo:tiny", "gone"], {}, "gone does not exist"),
        (["demo:tiny", 7], {}, "A side is a path"),
        (["demo:tiny", {"model": "demo:tiny", "thread": 2}], {}, "Did you mean 'threads'"),
        (["a", {"model": "a", "fp16": True}], {}, "is read and not run"),
        (["a", "a"], {"threads": 2}, "--threads would have no effect"),
        (["a", "a"], {"max_time": 9, "timeout": 9}, "--max-time.*--timeout would have no effect"),
        (["demo:tiny", "demo:tiny"], {"unit": "us"}, "--unit would have no effect"),
        (["a", "a"], {"margin": 2}, "--margin cannot be 2"),
        (["a", "a"], {"fail_if_slower": "-1%"}, "--fail-if-slower cannot be"),
        (["a", "demo:tiny"], {"output": "a/run0.csv"}, "would be overwritten"),
    ],
)
def test_bad_requests_name_their_cause(side, tmp_path, monkeypatch, sides, keywords, cause):
    monkeypatch.chdir(tmp_path)
    side("a", 1)
    with pytest.raises(InputError, match=cause):
        compare(*sides, **keywords)


@pytest.mark.parametrize("flags", ["--thraeds 2", "--threads two", "--shapes 'x"])
def test_a_sides_bad_flags_are_named(flags):
    assert flags in steadyrt("compare", "demo:tiny", f"demo:tiny {flags}", status=2).stderr
