"""What a verdict is about, where the runs cannot show drift or the luck of a build."""

import numpy as np
import pytest
from command import as_json
from files import ids, message, words, write_runs
from planted import covers
from simulated import Truth, simulate_compare, simulate_files, simulate_records

from steadyrt import InputError, compare

QUIET = Truth(process_sd=0.001)
ABBA = "ABBAABBAAB"


def slower_by(share, truth=QUIET):
    return [truth, truth._replace(time_ms=1 + share)]


def dated_runs(folder, rng, means_ms, minutes):
    write_runs(folder, rng, means_ms)
    for number, minute in enumerate(minutes):
        (folder / f"run{number}.csv").rename(folder / f"run_20260105_09{minute:02}00.csv")
    return folder


def test_undated_files_give_a_verdict_about_their_runs(rng):
    record = simulate_files(slower_by(0.02), rng, dated=False, fail_if_slower="5%")
    assert (record.verdict, record.scope, record.model_verdict) == (
        "slower",
        "runs",
        "inconclusive",
    )
    assert "In these runs, B is slower than A" in words(record)
    assert "is ruled out in these runs" in words(record)
    assert "5 runs can miss a kind of process that occurs 45% of the time" in words(record)


@pytest.mark.parametrize(
    ("share", "drift", "verdict"),
    [
        (0.02, None, "inconclusive"),
        (0, None, "inconclusive"),
        (0.05, None, "slower"),
        (-0.05, None, "faster"),
        (0.02, "1%", "slower"),
        (0, 0, "equivalent"),
        (0.05, "8%", "inconclusive"),
    ],
)
def test_one_side_after_the_other_has_to_clear_the_drift(rng, share, drift, verdict):
    record = simulate_files(slower_by(share), rng, drift=drift)
    assert (record.verdict, record.contrasts[0].order) == (verdict, "consecutive")
    assert record.contrasts[0].measured.margin < 0.005
    if drift != 0:
        assert f"a drift of the machine of up to {drift or '3%'} (--drift)" in words(record)
    assert ("within-allowance" in ids(record)) == (verdict == "inconclusive")


def test_a_noisy_machine_gets_a_larger_allowance(tmp_path, rng):
    machine = np.array([0.9, 1.1, 1.0, 0.9, 1.1])
    a = dated_runs(tmp_path / "a", rng, machine, range(5))
    b = dated_runs(tmp_path / "b", rng, machine * 1.22, range(5, 10))
    assert (compare(a, b).verdict, compare(a, b, drift="3%").verdict) == ("inconclusive", "slower")
    assert compare(a, b).contrasts[0].allowance.drift == 0.1


def test_a_gate_within_the_drift_is_undecided_and_names_the_flag(rng):
    same = slower_by(0)
    record = simulate_files(same, rng, fail_if_slower="2%")
    assert record.gate.passed is None
    assert "--drift" in message(record, "within-allowance")
    assert simulate_files(same, rng, fail_if_slower="2%", drift="1%").gate.passed
    assert simulate_files(same, rng, ABBA, fail_if_slower="2%").gate.passed


def test_alternating_files_are_paired_so_that_the_machine_cancels(tmp_path, rng):
    machine = np.array([1.0, 1.2, 0.9, 1.1, 1.0])
    a = dated_runs(tmp_path / "a", rng, machine, [0, 11, 20, 31, 40])
    b = dated_runs(tmp_path / "b", rng, machine * 1.03, [1, 10, 21, 30, 41])
    record = as_json("compare", a, b)
    (contrast,) = record["contrasts"]
    assert (contrast["order"], contrast["paired"], record["verdict"]) == (
        "alternate",
        True,
        "slower",
    )
    assert record["ratio"]["value"] == pytest.approx(1.03, abs=0.003)
    assert "and give 5 pairs" in words(compare(a, b))


def test_builds_whose_runs_are_mixed_stay_the_units_and_need_no_allowance(tmp_path, rng):
    for offset, side in enumerate("ab"):
        for build in range(3):
            minutes = [6 * run + 2 * build + offset for run in range(3)]
            dated_runs(tmp_path / side / str(build), rng, [1 + build / 100] * 3, minutes)
    (contrast,) = compare(tmp_path / "a", tmp_path / "b").contrasts
    assert (contrast.order, contrast.units, contrast.allowance) == ("alternate", (3, 3), None)


def test_a_date_that_all_files_share_shows_no_order(tmp_path, rng):
    for side, mean_ms in (("a", 1), ("b", 1.02)):
        for path in write_runs(tmp_path / side, rng, [mean_ms] * 5).iterdir():
            path.write_text(f"# built 2025-06-01 12:00:00\n{path.read_text()}")
    record = compare(tmp_path / "a", tmp_path / "b")
    assert (record.contrasts[0].order, record.verdict, record.scope) == (
        "unknown",
        "slower",
        "runs",
    )
    assert compare(tmp_path / "a", tmp_path / "b", drift="3%").verdict == "inconclusive"


@pytest.mark.slow
@pytest.mark.parametrize("order", ["AAAAABBBBB", ABBA, "AB" * 5])
def test_a_wandering_machine_raises_few_false_alarms(rng, order):
    records = [simulate_files([Truth(wander_sd=0.03)] * 2, rng, order) for _ in range(100)]
    assert np.mean([covers(record.ratio, 1) for record in records]) >= 0.92


def test_two_engines_are_compared_as_builds_and_not_as_models(rng):
    record = simulate_files(slower_by(0.03), rng, ABBA)
    assert (record.verdict, record.scope) == ("slower", "builds")
    assert record.model_verdict == "inconclusive"
    assert "In these builds, B is slower than A" in words(record)
    assert "For the models it is inconclusive" in words(record)
    assert simulate_files(slower_by(0.5), rng, ABBA).model_verdict == "slower"
    given = simulate_files(slower_by(0.03), rng, ABBA, build_sd="0.2%")
    assert (given.verdict, given.scope) == ("slower", "models")


def test_one_autotuned_build_of_a_model_is_allowed_its_luck(rng):
    truths = slower_by(0.04, QUIET._replace(build_sd=0.001))
    record = simulate_records(truths, rng, drift=0)
    assert (record.verdict, record.scope) == ("inconclusive", "models")
    assert "In these runs alone, B is slower than A" in words(record)
    alone = simulate_records(truths, rng, drift=0, build_sd=0)
    assert (alone.verdict, alone.scope, alone.model_verdict) == ("slower", "builds", "inconclusive")
    measured = simulate_records(truths, rng, builds=(1, 8), drift=0)
    assert measured.contrasts[0].allowance.build_sd_source == "measured"
    assert (measured.verdict, measured.scope) == ("slower", "models")


def test_a_builder_that_does_not_autotune_needs_no_allowance(rng):
    record = simulate_records(slower_by(0.02), rng, drift=0)
    assert (record.verdict, record.scope, record.contrasts[0].allowance) == (
        "slower",
        "models",
        None,
    )
    assert simulate_records(slower_by(0.02), rng).verdict == "inconclusive"


def test_an_inconclusive_comparison_gives_its_bounds_and_a_margin_that_decides(tmp_path, rng):
    a, b = (write_runs(tmp_path / side, rng, [0.98, 1.02, 1, 0.99, 1.01]) for side in "ab")
    record = compare(a, b)
    assert (record.verdict, record.contrasts[0].heavy_tail) == ("inconclusive", None)
    assert "it is at most 2.4% slower" in words(record)
    assert "--margin 3%" in message(record, "inconclusive")
    assert compare(a, b, margin="3%").verdict == "equivalent"


def test_a_heavy_tail_adds_the_medians_verdict_and_the_rate_of_spikes(rng):
    spiky = Truth(spike_share=0.01)
    record = simulate_compare(slower_by(0.02, spiky), rng, runs=6)
    tail = record.contrasts[0].heavy_tail
    assert (record.verdict, tail.median_verdict) == ("inconclusive", "slower")
    assert tail.spikes.rates == pytest.approx((0.01, 0.01), abs=0.005)
    assert not tail.spikes.differ
    assert "By the median, B is slower than A" in words(record)


def test_more_spikes_are_found_though_the_means_agree(rng):
    record = simulate_compare([Truth(spike_share=0.01), Truth(spike_share=0.02)], rng)
    assert record.verdict == "inconclusive"
    assert record.contrasts[0].heavy_tail.spikes.differ
    assert "Chance cannot explain that difference" in words(record)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [({"drift": "1%"}, "would have no effect"), ({"build_sd": "3"}, "Give a percentage")],
)
def test_a_bad_allowance_is_refused(keywords, cause):
    with pytest.raises(InputError, match=cause):
        compare("demo:tiny", "demo:tiny", **keywords)
