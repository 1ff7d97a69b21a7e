"""`sweep` on 24 simulated configurations: python benchmarks/sweeping.py [TRIALS] [MAX_TIME]"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from planted import noise
from simulated import query_times
from simulated_sweeps import configurations, judge, measured_s, simulate_sweep

from steadyrt.stats.tail_bounds import percentile_bounds

RUN_S = 0.4
EQUAL_RUNS = (10, 20, 40, 80)


def of_batch(planted, batch):
    return [one.p99_ms for one in planted if one.batch == batch]


LIMITS = {
    "between two batch sizes": lambda planted, rng: np.sqrt(
        max(of_batch(planted, 8)) * min(of_batch(planted, 16))
    ),
    "anywhere": lambda planted, rng: np.exp(rng.uniform(np.log(8), np.log(32))),
    "1% under the best's p99": lambda planted, rng: min(of_batch(planted, 16)) / 1.01,
}


def one_run(one, rng, queries):
    return query_times(one.truth, rng, queries) * noise(rng, 1, one.truth.process_sd)


def fastest(planted, times, passed):
    rates = {i: planted[i].batch / np.mean(times[i]) for i in passed}
    return max(rates, key=rates.get, default=None)


def twenty_samples(planted, limit_ms, rng):
    """One process with 20 queries for each, judged by their 99th percentile and their mean."""
    times = [one_run(one, rng, 20) for one in planted]
    passed = [i for i, own in enumerate(times) if np.percentile(own, 99) <= limit_ms]
    return fastest(planted, times, passed)


def equal_shares(planted, limit_ms, rng, runs):
    """The same number of runs for each, judged by the same bound as in `sweep`."""
    times = [
        [one_run(one, rng, round(1e3 * RUN_S / one.truth.time_ms)) for _ in range(runs)]
        for one in planted
    ]
    bounds = (percentile_bounds(own, 99).high or np.inf for own in times)
    return fastest(planted, times, [i for i, high in enumerate(bounds) if high <= limit_ms])


def trial(draw_limit, rng, max_time):
    """Return for each rule: near the best, breaks the limit, no pick, seconds of queries."""
    planted = configurations(rng)
    limit_ms = float(draw_limit(planted, rng))
    record, pick = simulate_sweep(planted, rng, max_p99=limit_ms, max_time=max_time)
    all_ms = sum(one.truth.time_ms for one in planted)
    picks = {"sweep": (pick, measured_s(record))}
    picks["20 samples"] = twenty_samples(planted, limit_ms, rng), 20 * all_ms / 1e3
    for runs in EQUAL_RUNS:
        pick = equal_shares(planted, limit_ms, rng, runs)
        picks[f"{runs} runs of each"] = pick, runs * RUN_S * len(planted)
    return {
        rule: (*judge(planted, limit_ms, pick), pick is None, seconds)
        for rule, (pick, seconds) in picks.items()
    }


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 200
    max_time, rng = float(sys.argv[2]) if sys.argv[2:] else None, np.random.default_rng(0)
    for name, draw_limit in LIMITS.items():
        found = [trial(draw_limit, rng, max_time) for _ in range(trials)]
        print(f"The limit is {name}: near the best, breaks the limit, no pick, measuring")
        for rule in found[0]:
            near, breaks, none, seconds = np.mean([one[rule] for one in found], axis=0)
            print(f"  {rule:16} {near:6.1%} {breaks:6.1%} {none:6.1%} {seconds:5.0f} s", flush=True)
