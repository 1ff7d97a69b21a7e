"""The error rates of `compare` and `variance` on planted truths, through their real experiments.

    python benchmarks/calibration.py compare|variance [TRIALS]

Each trial is one simulated command with the defaults, on queries of about 1 ms. Unless a case says
otherwise, processes differ by 0.5% and queries by 2%. Prints Markdown.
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
from simulated import Truth, simulate_compare, simulate_saved, simulate_variance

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
    "Two modes 10% apart, in spells of 30 queries": pair(spell_queries=30),
    "Two modes 10% apart, in spells of 300 queries": pair(spell_queries=300),
    "The machine slows by 10% in 30 s": pair(ramp=0.1),
    "The machine wanders by 3%": pair(wander_sd=0.03),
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
    "Alternating processes": (partial(simulate_compare, interleaved=False), [Truth()] * 2),
    "Alternating; the machine wanders by 3%": (
        partial(simulate_compare, interleaved=False),
        [Truth(wander_sd=0.03)] * 2,
    ),
    "Saved, five runs a side": (simulate_saved, [Truth()] * 2),
    "Saved; the machine wanders by 3%": (simulate_saved, [Truth(wander_sd=0.03)] * 2),
    "Saved; one build each, builds differ by 1.5%": (simulate_saved, [Truth(build_sd=0.015)] * 2),
}

BUILDS = Truth(build_sd=0.015)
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
    "Two modes 10% apart, in spells of 30 queries": (BUILDS._replace(spell_queries=30), (3,) * 8),
    "Two modes 10% apart, in spells of 300 queries": (BUILDS._replace(spell_queries=300), (3,) * 8),
    "300 queries of warm-up": (BUILDS._replace(warmup_queries=300), (3,) * 8),
    "The machine slows by 3% in 30 s": (BUILDS._replace(ramp=0.03), (3,) * 8),
    "One process in ten is 10% slower": (BUILDS._replace(slow_process_share=0.1), (3,) * 8),
    "Two variants, 3% apart": (Truth(variant_gap=0.03), (3,) * 8),
    "One build in ten takes twice as long": (BUILDS._replace(bad_build_share=0.1), (3,) * 8),
}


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
                {"slower": 1, "faster": -1}.get(contrast.verdict, 0),
                way * is_significant(values[0][:count], values[1][:count])[0],
                way * (ttest_ind(*queries, equal_var=False).pvalue < 0.05),
                way,
            ]
        )
    return np.array(found)


def compare_row(trials, name):
    simulate, truths = COMPARE[name]
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    slower = [truths[0], truths[1]._replace(time_ms=DIFFERENCE), *truths[2:]]
    covered, alarms, found = [], [], []
    for _ in range(trials):
        same, different = simulate(truths, rng), simulate(slower, rng)
        alarms.append(claims(same).any(axis=0))
        found.append(claims(different)[0] > 0)
        truth = [DIFFERENCE] + [1] * (len(truths) - 2)
        covered.append(
            [
                all(covers(contrast.ratio, 1) for contrast in same.contrasts),
                all(map(covers, [contrast.ratio for contrast in different.contrasts], truth)),
            ]
        )
    pairs = zip(np.mean(alarms, axis=0), np.mean(found, axis=0), strict=True)
    cells = [f"{alarm:.1%} / {hit:.1%}" for alarm, hit in pairs]
    return [name, f"{np.mean(covered, axis=0).min():.1%}", *cells]


def variance_row(trials, name):
    truth, runs = VARIANCE[name]
    rng, hits = np.random.default_rng(zlib.crc32(name.encode())), []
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
    "variance": (
        ["Case", "Build", "Process", "Query", "Next build", "Flags an odd build"],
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
