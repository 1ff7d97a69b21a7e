"""The error rates of `compare`, `variance` and `bench` on planted truths.

    python benchmarks/calibration.py compare|saved|variance|bench [TRIALS]

Each trial is one call of the public function with its defaults, on a simulated machine whose
queries take about 1 ms. Unless a case says otherwise, processes differ by 0.5% and queries by 2%.
Prints Markdown.
"""

import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from pyperf._utils import is_significant
from scipy.stats import ttest_ind

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from planted import covers
from simulated import (
    Truth,
    simulate_bench,
    simulate_compare,
    simulate_files,
    simulate_records,
    simulate_variance,
)

DIFFERENCE = 1.02
# pyperf takes three values from each process.
PYPERF_VALUES = 3


def pair(**effects):
    return simulate_compare, [Truth(**effects)] * 2


COMPARE = {
    "Independent queries": pair(),
    "Queries correlated at 0.9": pair(correlation=0.9),
    "Queries correlated at 0.98": pair(correlation=0.98),
    "Heavy tail: 1% of queries take 11 times as long": pair(spike_share=0.01),
    "The same, with `--metric median`": (
        partial(simulate_compare, metric="median"),
        [Truth(spike_share=0.01)] * 2,
    ),
    "Two modes 10% apart, in periods of 30 queries": pair(spell_queries=30),
    "Two modes 10% apart, in periods of 300 queries": pair(spell_queries=300),
    "The machine slows by 10% in 30 s": pair(ramp=0.1),
    "The machine drifts randomly by 3%": pair(wander_sd=0.03),
    "300 queries of warm-up": pair(warmup_queries=300),
    "300 queries of warm-up, in B alone": (simulate_compare, [Truth(), Truth(warmup_queries=300)]),
    "Processes differ by 2%": pair(process_sd=0.02),
    "One process in ten is 10% slower": pair(slow_process_share=0.1),
    "The same, in B alone": (simulate_compare, [Truth(), Truth(slow_process_share=0.1)]),
    "Builds differ by 0.5%": pair(build_sd=0.005),
    "Builds differ by 1.5%": pair(build_sd=0.015),
    "Two variants, 3% apart": pair(variant_gap=0.03),
    "One build in ten takes twice as long": pair(bad_build_share=0.1),
    "Four sides": (simulate_compare, [Truth()] * 4),
    "Alternating processes": (partial(simulate_compare, interleave=False), [Truth()] * 2),
    "Alternating; the machine drifts randomly by 3%": (
        partial(simulate_compare, interleave=False),
        [Truth(wander_sd=0.03)] * 2,
    ),
}

BUILDS, WANDER = Truth(build_sd=0.015), Truth(wander_sd=0.03)
UNDATED = partial(simulate_files, dated=False)
ABBA, ABAB = (partial(simulate_files, order=order) for order in ("ABBAABBAAB", "AB" * 5))
# These cases are about builds, so their machine is declared steady.
RECORDS = partial(simulate_records, drift=0)
SAVED = {
    "Undated": (UNDATED, Truth()),
    "Undated, three runs of each side": (partial(UNDATED, order="AAABBB"), Truth()),
    "Undated; the machine drifts randomly by 3%": (UNDATED, WANDER),
    "One side after the other": (simulate_files, Truth()),
    "The same; the machine drifts randomly by 3%": (simulate_files, WANDER),
    "In the order ABBA": (ABBA, Truth()),
    "ABBA; the machine drifts randomly by 3%": (ABBA, WANDER),
    "ABAB; the machine drifts randomly by 3%": (ABAB, WANDER),
    "ABAB; the machine slows by 10% in 30 s": (ABAB, Truth(ramp=0.1)),
    "ABBA; one engine each, builds differ by 1.5%": (ABBA, BUILDS),
    "Records of one build each, builds differ by 1.5%": (RECORDS, BUILDS),
    "The same, builds differ by 3%": (RECORDS, Truth(build_sd=0.03)),
    "One build against eight, builds differ by 1.5%": (partial(RECORDS, builds=(1, 8)), BUILDS),
}

VARIANCE = {
    "Builds differ by 1.5%": (BUILDS, (3,) * 8),
    "Builds do not differ": (Truth(), (3,) * 8),
    "Three builds of two runs": (BUILDS, (2,) * 3),
    "Unbalanced: 1 to 6 runs a build": (BUILDS, (1, 1, 2, 2, 3, 4, 6, 6)),
    "Unbalanced; builds differ by 0.3%": (Truth(build_sd=0.003), (1, 1, 2, 2, 3, 4, 6, 6)),
    "Queries correlated at 0.98": (BUILDS._replace(correlation=0.98), (3,) * 8),
    "Heavy tail: 1% of queries take 11 times as long": (
        BUILDS._replace(spike_share=0.01),
        (3,) * 8,
    ),
    "Two modes 10% apart, in periods of 30 queries": (BUILDS._replace(spell_queries=30), (3,) * 8),
    "Two modes 10% apart, in periods of 300 queries": (
        BUILDS._replace(spell_queries=300),
        (3,) * 8,
    ),
    "The same, in periods of 1,000 queries": (BUILDS._replace(spell_queries=1000), (3,) * 8),
    "300 queries of warm-up": (BUILDS._replace(warmup_queries=300), (3,) * 8),
    "The machine slows by 3% in 30 s": (BUILDS._replace(ramp=0.03), (3,) * 8),
    "It heats up and slows by 5%, most of that in 10 s": (BUILDS._replace(heating=0.05), (3,) * 8),
    "It drifts randomly by 3%": (BUILDS._replace(wander_sd=0.03), (3,) * 8),
    "One process in ten is 10% slower": (BUILDS._replace(slow_process_share=0.1), (3,) * 8),
    "Two variants, 3% apart": (Truth(variant_gap=0.03), (3,) * 8),
    "One build in ten takes twice as long": (BUILDS._replace(bad_build_share=0.1), (3,) * 8),
}

BENCH = {
    "Processes differ by 0.1%": (Truth(process_sd=0.001), {}),
    "The same, with `--precision 0.5%`": (Truth(process_sd=0.001), {"precision": "0.5%"}),
    "Processes differ by 1%": (Truth(process_sd=0.01), {}),
    "Processes differ by 2%": (Truth(process_sd=0.02), {}),
    "Processes differ by 5%": (Truth(process_sd=0.05), {}),
    "Queries correlated at 0.98": (Truth(correlation=0.98), {}),
    "1% of queries take 11 times as long": (Truth(spike_share=0.01), {}),
    "300 queries of warm-up, from +40%": (Truth(warmup_queries=300), {}),
    "Periods of 0.3 s, 10% apart": (Truth(spell_queries=300), {}),
    "One process in ten is 10% slower": (Truth(slow_process_share=0.1), {}),
    "The same, with `--runs 30`": (Truth(slow_process_share=0.1), {"runs": 30}),
    "The machine drifts randomly: processes differ by 2%, correlated at 0.7": (
        Truth(process_sd=0.02, process_correlation=0.7),
        {},
    ),
}


def seeded(name):
    return np.random.default_rng(zlib.crc32(name.encode()))


def direction(verdict):
    return {"slower": 1, "faster": -1}.get(verdict, 0)


def timed_queries(side):
    runs = [run.measured for build in side.builds for run in build.runs]
    return [run.samples.latency_ms[run.warmup_queries :] for run in runs]


def claims(record):
    """For steadyrt and each peer, on the same timed queries: +1 for slower, -1 for faster."""
    first, *others = map(timed_queries, record.sides)
    found = []
    for contrast, other in zip(record.contrasts, others, strict=True):
        queries = [np.concatenate(runs) for runs in (first, other)]
        values = [
            [part.mean() for run in runs for part in np.array_split(run, PYPERF_VALUES)]
            for runs in (first, other)
        ]
        count = min(map(len, values))
        way = np.sign(queries[1].mean() - queries[0].mean())
        found.append(
            [
                direction(contrast.verdict),
                way * is_significant(values[0][:count], values[1][:count])[0],
                way * (ttest_ind(*queries, equal_var=False).pvalue < 0.05),
                way,
            ]
        )
    return np.array(found)


def compare_row(trials, name):
    simulate, truths = COMPARE[name]
    rng = seeded(name)
    slower = [truths[0], truths[1]._replace(time_ms=DIFFERENCE), *truths[2:]]
    covered, alarms, found, by_median = [], [], [], []
    for _ in range(trials):
        same, different = simulate(truths, rng), simulate(slower, rng)
        alarms.append(claims(same).any(axis=0))
        found.append(claims(different)[0] > 0)
        tail = different.contrasts[0].heavy_tail
        by_median.append(bool(tail and tail.median_verdict == "slower"))
        truth = [DIFFERENCE] + [1] * (len(truths) - 2)
        covered.append(
            [
                all(covers(contrast.ratio, 1) for contrast in same.contrasts),
                all(map(covers, [contrast.ratio for contrast in different.contrasts], truth)),
            ]
        )
    pairs = zip(np.mean(alarms, axis=0), np.mean(found, axis=0), strict=True)
    cells = [f"{alarm:.1%} / {hit:.1%}" for alarm, hit in pairs]
    if np.mean(by_median) >= 0.01:
        cells[0] += f", and {np.mean(by_median):.1%} more by the median"
    return [name, f"{np.mean(covered, axis=0).min():.1%}", *cells]


def saved_row(trials, name):
    (simulate, truth), rng, hits = SAVED[name], seeded(name), []
    for _ in range(trials):
        same, *slower = (
            simulate([truth, truth._replace(time_ms=ms)], rng) for ms in (1, 1.05, 1.2)
        )
        hits.append([direction(same.verdict) != 0, direction(same.model_verdict) != 0])
        hits[-1] += [record.verdict == "slower" for record in slower]
    return [name, f"The {same.scope}", *(f"{share:.1%}" for share in np.mean(hits, axis=0))]


def bench_row(trials, name):
    (truth, keywords), rng = BENCH[name], seeded(name)
    hits, costs = [], []
    for _ in range(trials):
        record = simulate_bench(truth, rng, **keywords)
        moved = any(finding.id == "machine-moved" for finding in record.findings)
        hits.append([covers(record.estimates.latency_ms, 1), moved])
        hits[-1].append(record.stop.reason == "precision")
        costs.append([len(record.runs), record.stop.elapsed_s])
    runs, seconds = np.median(costs, axis=0)
    shares = (f"{share:.1%}" for share in np.mean(hits, axis=0))
    return [name, *shares, f"{runs:.0f} in {seconds:.0f} s"]


def variance_row(trials, name):
    truth, runs = VARIANCE[name]
    rng, hits = seeded(name), []
    for _ in range(trials):
        record, further_ms = simulate_variance(truth, rng, runs)
        levels = truth.sd_percent().items()
        hits.append([covers(getattr(record.components, level), sd) for level, sd in levels])
        hits[-1] += [covers(record.next_build_ms, further_ms), bool(record.odd_share.value)]
    return [name, *(f"{share:.1%}" for share in np.mean(hits, axis=0))]


TABLES = {
    "compare": (
        ["Case", "Covered", "steadyrt", "pyperf", "t-test over queries", "Lowest mean wins"],
        compare_row,
        COMPARE,
    ),
    "saved": (
        [
            "Case",
            "Verdict is about",
            "Verdicts on equal models",
            "Claims about the models",
            "Finds 5%",
            "Finds 20%",
        ],
        saved_row,
        SAVED,
    ),
    "bench": (
        ["Case", "Covered", "Says that the machine moved", "Reaches the precision", "Median runs"],
        bench_row,
        BENCH,
    ),
    "variance": (
        ["Case", "Build", "Process", "Query", "Next build", "Flags an outlier build"],
        variance_row,
        VARIANCE,
    ),
}

if __name__ == "__main__":
    headings, row, cases = TABLES[sys.argv[1]]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    with ProcessPoolExecutor() as pool:
        for cells in pool.map(partial(row, int(sys.argv[2]) if sys.argv[2:] else 1000), cases):
            print(f"| {' | '.join(cells)} |", flush=True)
