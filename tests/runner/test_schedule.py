import numpy as np
import pytest
from planted import covers, noise, simulate_schedule

from steadyrt.runner import schedule
from steadyrt.runner.schedule import FixedCount, RunLimits, measure_until


def test_the_loop_measures_until_its_criterion_is_met_and_shows_progress_before_each():
    criterion, shown = FixedCount(3), []
    assert measure_until(criterion, lambda index: (index, len(shown)), shown.append) == "runs"
    assert criterion.measurements == [(0, 1), (1, 2), (2, 3)]
    assert shown == ["run 1 of 3", "run 2 of 3", "run 3 of 3"]


def test_intervals_cover_through_warm_up_detection_and_stopping(rng):
    def process(count):
        slow_start = np.where(np.arange(count) < 60, 1.5, 1)
        return noise(rng, 1, 0.01) * noise(rng, count, 0.02, 0.9) * slow_start

    results = [simulate_schedule(RunLimits(0.01, 7), process, 0.05) for _ in range(150)]
    assert np.mean([covers(estimates.latency_ms, 1) for estimates, *_ in results]) >= 0.93


@pytest.mark.parametrize(("start_up_s", "count"), [(0.3, 10), (3, 7), (4.5, 5)])
def test_a_quiet_machine_makes_ten_runs_or_as_many_as_fit(rng, start_up_s, count):
    goal = RunLimits(0.005, 30)
    _, runs, reason, elapsed_s = simulate_schedule(goal, lambda n: noise(rng, n), start_up_s)
    assert (len(runs), reason) == (count, "precision")
    assert elapsed_s <= 30


def test_a_noisy_machine_uses_the_time_and_no_more(rng):
    def process(count):
        return noise(rng, 1, 0.05) * noise(rng, count)

    estimates, _, reason, elapsed_s = simulate_schedule(RunLimits(0.001, 10), process)
    assert reason == "max-time"
    assert 8.5 < elapsed_s < 10.2
    assert estimates.margin > 0.001


def test_runs_shrink_when_processes_are_slow_to_start(rng):
    _, _, reason, elapsed_s = simulate_schedule(RunLimits(0.01, 15), lambda n: noise(rng, n), 2.1)
    assert reason == "precision"
    assert elapsed_s <= 15


@pytest.mark.parametrize("warmup_queries", [900, 1800])
def test_runs_grow_to_outlast_a_long_warm_up(rng, warmup_queries):
    def process(count):
        return noise(rng, count) * np.where(np.arange(count) < warmup_queries, 1.2, 1)

    estimates, runs, _, _ = simulate_schedule(RunLimits(0.01, 30), process)
    assert all(run.steady_state.verdict == "warmup" for run in runs[1:])
    assert covers(estimates.latency_ms, 1)


def test_a_fixed_number_of_runs_ignores_the_interval(rng):
    _, runs, reason, _ = simulate_schedule(RunLimits(None, None, 7, 0.1), lambda n: noise(rng, n))
    assert (len(runs), reason) == (7, "runs")
    assert {run.queries + run.warmup_queries for run in runs} == {100}


def test_progress_gives_the_time_left_while_that_is_long(monkeypatch):
    now, said = [0.0], []
    monkeypatch.setattr(schedule, "perf_counter", lambda: now[0])
    schedule.measure_repeatedly(9, lambda _: now.insert(0, now[0] + 16), said.append)
    assert said[:2] == ["run 1 of 9", "run 2 of 9, about 2 min left"]
    assert said[-2:] == ["run 8 of 9, about 30 s left", "run 9 of 9"]
