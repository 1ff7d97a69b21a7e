"""Measures the size of a long run's page, and how long `steadyrt report` takes to write it.

    python benchmarks/report_size.py

Each time is the median of fresh processes, and includes their start and reading the record.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np

import steadyrt

QUERIES, ROUNDS = (10_000, 1_000_000), 5


def seconds(*arguments: str | Path) -> float:
    start = perf_counter()
    subprocess.run([sys.executable, "-m", "steadyrt", *arguments], check=True, capture_output=True)
    return perf_counter() - start


with tempfile.TemporaryDirectory() as name:
    table, record, page = (Path(name, file) for file in ("times.csv", "record.json", "page.html"))
    for count in QUERIES:
        times = np.random.default_rng(0).lognormal(0, 0.02, count)
        times[count // 3] = 40
        np.savetxt(table, times, "%.6f", header="latency_ms", comments="")
        steadyrt.explain(table, output=record)
        median_s = median(seconds("report", record, "--html", page) for _ in range(ROUNDS))
        print(f"{count:>9,} queries: {page.stat().st_size / 1e3:.0f} kB in {median_s:.1f} s")
