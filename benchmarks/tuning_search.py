"""The search of `lock --tune` on simulated models: python benchmarks/tuning_search.py [MODELS]"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from tunings import Conditions, Model, tune

CASES = {
    "20 sites of 5 choices": Conditions(),
    "the profile is biased by 10%": Conditions(bias=0.1),
    "the profile hides the neighbours": Conditions(shows_neighbours=False),
    "no profile": Conditions(bias=None),
    "noise of 1%": Conditions(noise=0.01),
    "3% of the choices fail": Conditions(failing=0.03),
    "40 sites of 8 choices": Conditions(sites=40, choices=8),
}
TRIALS = (16, 32, 100)

models = int(sys.argv[1]) if sys.argv[1:] else 100
print("Searches within 0.5% of the optimum (and their median distance), after so many trials")
print(f"{'':33}{'start':>6}", *(f"{count:>13}" for count in TRIALS))
for name, conditions in CASES.items():
    found = []
    for seed in range(models):
        model = Model(np.random.default_rng(seed), conditions)
        results = [[0] * conditions.sites, *(tune(model, count).best() for count in TRIALS)]
        found.append(list(map(model.over_optimum, results)))
    start, *after = np.array(found).T
    cells = (f"{np.mean(gaps <= 0.005):5.0%} ({np.median(gaps):.2%})" for gaps in after)
    print(f"{name:33}{np.median(start):6.1%}", *cells, flush=True)
