"""`compare` on this machine's CPU: a model against itself, and against one with 5% more work.

python benchmarks/live_compare.py [SAME_TRIES SLOWER_TRIES]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np

import steadyrt

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from models import chain

LAYERS = 20
# Leaves room for the builds within 15 s.
MAX_TIME_S = 13


def report(name, a, b, tries):
    records, took_s = [], []
    for _ in range(tries):
        start = perf_counter()
        records.append(
            steadyrt.compare(a, b, max_time=MAX_TIME_S, backend="onnxruntime", threads=1)
        )
        took_s.append(perf_counter() - start)
    ratios = [record.ratio.value for record in records]
    print(
        f"{name}: {dict(Counter(record.verdict for record in records))}\n"
        f"  ratio {np.mean(ratios):.4f}, from {min(ratios):.4f} to {max(ratios):.4f}; "
        f"median margin ±{median(record.ratio.margin for record in records):.2%}; "
        f"a query {median(record.sides[0].time_ms.value for record in records):.3g} ms; "
        f"{median(took_s):.1f} s a try, at most {max(took_s):.1f} s",
        flush=True,
    )


if __name__ == "__main__":
    same, slower = map(int, sys.argv[1:] or (40, 10))
    with tempfile.TemporaryDirectory() as folder:
        usual, longer = (chain(Path(folder), count) for count in (LAYERS, LAYERS * 21 // 20))
        report("Against itself", usual, usual, same)
        report("5% more work", usual, longer, slower)
