"""The race of `lock` on 16 simulated builds: python benchmarks/racing.py [TRIALS]"""

import sys
from itertools import count
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from races import MARGIN, simulate

CASES = ((0.015, 0.01), (0.01, 0.01), (0.03, 0.02), (0.01, 0.005), (0.018, 0.005), (0.031, 0.0058))


def fixed_shares(rng, build_sd, run_sd):
    """The fewest runs, the same of each, that are right 95% of the time. It knows both spreads."""
    truth = rng.normal(0, build_sd, (20_000, 16))
    for runs in count(1):
        picked = (truth + rng.normal(0, run_sd / runs**0.5, truth.shape)).argmin(axis=1)
        regret = truth[np.arange(len(truth)), picked] - truth.min(axis=1)
        if np.mean(regret <= np.log1p(MARGIN)) >= 0.95:
            return 16 * runs
    return None


trials, rng = int(sys.argv[1]) if sys.argv[1:] else 2000, np.random.default_rng(0)
print("builds  runs   near best  runs  equal  fixed  bias (race's own)      covered")
for build_sd, run_sd in CASES:
    found = np.array([simulate(rng, build_sd, run_sd) for _ in range(trials)], float)
    equal = np.mean(
        [simulate(rng, build_sd, run_sd, equal_shares=True).runs for _ in range(trials // 10)]
    )
    near, runs, bias, race_bias, covered = found.mean(axis=0)
    margin = 1.96 * found[:, 2].std() / trials**0.5
    print(
        f"{build_sd:5.1%} {run_sd:6.2%} {near:9.1%} {runs:6.0f} {equal:6.0f} "
        f"{fixed_shares(rng, build_sd, run_sd):6}  "
        f"{bias:+.2f} ±{margin:.2f} ({race_bias:+.2f}) {covered:9.1%}"
    )
