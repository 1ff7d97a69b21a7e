"""The p99, items per second, and the best of several sides, against planted truths."""

import numpy as np
import pytest
from files import write_runs
from models import dense
from planted import covers
from simulated import MODEL, Machine, SimulatedBuild, Truth, running_on, simulate_compare

import steadyrt
from steadyrt import InputError, compare, to_text
from steadyrt.analysis.sampling.run_means import P99_QUERIES, measured_runs
from steadyrt.render.views import sections_of


def headline(record):
    return sections_of(record)[0].answer[0]


@pytest.fixture
def named(rng, monkeypatch):
    """Compares simulated sides. Each is a name with its time in ms and its batch size."""
    make = SimulatedBuild.__init__

    def run(sides, **keywords):
        batches = iter(batch for _, batch in sides.values())

        def with_batch(self, *arguments):
            make(self, *arguments)
            self.build.batch = next(batches)

        monkeypatch.setattr(SimulatedBuild, "__init__", with_batch)
        truths = [Truth(time_ms) for time_ms, _ in sides.values()]
        with running_on(Machine(truths[0], rng), truths):
            return compare(*({"model": MODEL, "name": name} for name in sides), **keywords)

    return run


def test_p99_finds_a_tail_that_the_median_misses(rng):
    truths = [Truth(), Truth(time_ms=1.3, spike_share=0.03)]
    record = simulate_compare(truths, rng, metric="p99", runs=5)
    assert record.verdict == "slower"
    assert record.ratio.value == pytest.approx(11 / 1.047, rel=0.05)
    assert "at p99" in headline(record)


def test_runs_of_a_slow_model_are_made_long_enough_for_a_p99(rng):
    truth = Truth(time_ms=20, warmup_queries=250)
    record = simulate_compare([truth, truth], rng, metric="p99", runs=2, run_time=0.1)
    runs = [run for side in record.sides for run in measured_runs(side.builds)]
    assert min(run.queries for run in runs) >= P99_QUERIES


def test_the_maximum_of_a_short_file_is_not_a_p99(tmp_path, rng):
    for name in "ab":
        rows = "\n".join(map(str, rng.normal(1, 0.01, 20)))
        (tmp_path / f"{name}.csv").write_text(f"latency_ms\n{rows}\n")
    with pytest.raises(InputError, match="timed queries, and a p99 needs 500"):
        compare(tmp_path / "a.csv", tmp_path / "b.csv", metric="p99")


def test_variance_and_lock_refuse_p99(tmp_path):
    with pytest.raises(InputError, match="--metric cannot be 'p99'"):
        steadyrt.variance(MODEL, metric="p99")
    with pytest.raises(InputError, match="--metric cannot be 'p99'"):
        steadyrt.lock(MODEL, lock=tmp_path / "a.lock", metric="p99")


def test_a_larger_batch_is_judged_in_items_and_keeps_its_ratio_and_gate(named):
    record = named({"one": (1, 1), "eight": (6.1, 8)})
    assert (record.verdict, record.contrasts[0].items_verdict) == ("slower", "faster")
    assert record.ratio.value == pytest.approx(6.1, rel=0.02)
    assert covers(record.contrasts[0].items_ratio, 8 / 6.1)
    assert record.sides[1].items_per_s.value == pytest.approx(8e3 / 6.1, rel=0.02)
    assert "more items per second than A" in headline(record)
    assert "slower" not in to_text(record)
    assert named({"one": (1, 1), "eight": (6.1, 8)}, fail_if_slower="2%").gate.passed is False


def test_the_same_files_in_other_batches_are_the_same_inputs(tmp_path, rng):
    for number in range(4):
        (folder := tmp_path / "inputs").mkdir(exist_ok=True)
        np.save(folder / f"{number}.npy", rng.random((1, 4), np.float32))
    model = dense(tmp_path)
    record = compare(model, {"model": model, "batch": 2}, inputs=folder, runs=1, run_time=0.01)
    assert not record.differences
    assert record.contrasts[0].items_ratio


def test_the_best_of_three_is_named(named):
    record = named({"fp32": (2, 1), "int8": (1, 1), "fp16": (1.5, 1)})
    assert (record.ranking.best, record.ranking.shown) == ("B", True)
    assert headline(record).startswith("int8 is the fastest")
    assert "times as long as fp16" in headline(record)
    assert "times as long as fp32" in headline(record)


def test_the_best_serves_the_most_where_batches_differ(named):
    record = named({"one": (1, 1), "eight": (6, 8), "two": (1.9, 2)})
    assert headline(record).startswith("eight serves the most")


def test_a_tie_is_not_a_win(named):
    record = named({"old": (2, 1), "new": (1, 1), "twin": (1, 1)})
    assert not record.ranking.shown
    assert headline(record).startswith("No single side is shown to be the best.")


def test_a_ranking_of_files_keeps_their_scope(tmp_path, rng):
    means = {"a": 2, "b": 1, "c": 3}
    sides = [write_runs(tmp_path / n, rng, ms * rng.normal(1, 0.002, 5)) for n, ms in means.items()]
    assert headline(compare(*sides)).startswith(f"{sides[1]} is the fastest in these runs")


@pytest.mark.slow
@pytest.mark.parametrize(
    "truth",
    [
        Truth(20),
        Truth(20, spike_share=0.01),
        Truth(20, spike_share=0.03, wander_sd=0.03, correlation=0.5),
    ],
)
def test_equal_sides_rarely_differ_at_p99(truth, rng):
    verdicts = [simulate_compare([truth] * 2, rng, metric="p99").verdict for _ in range(400)]
    assert verdicts.count("slower") + verdicts.count("faster") <= 0.05 * len(verdicts)
