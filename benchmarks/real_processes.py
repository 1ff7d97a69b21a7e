"""Saved `compare` on real processes: how often it raises a false alarm, and what it finds.

    python benchmarks/real_processes.py SERIES_FOLDER [SPLITS]

The folder holds jmh/data_reduced.zip, from SpencerLabAQ/AIPT: ten processes of each of 15 Java
benchmarks. Each trial splits one benchmark's processes at random into two sides of undated files,
and multiplies B's times by a factor. Prints Markdown.
"""

import json
import sys
import zipfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import steadyrt

SIZES, FACTORS = (5, 3), (1, 1.02, 1.05, 1.1)


def save_processes(folder, processes):
    """Save what `explain` reads from each table, since that opens faster in every trial."""
    table = folder / "times.csv"
    for factor in FACTORS:
        for number, times in enumerate(processes):
            rows = np.array(times) * factor / np.median(processes)
            np.savetxt(table, rows, header="latency_ms", comments="")
            steadyrt.explain(table, output=folder / f"{number}-{factor}.json")


def verdict(folder, a, b, factor):
    with TemporaryDirectory(dir=folder) as name:
        for side, numbers, own in (("A", a, 1), ("B", b, factor)):
            Path(name, side).mkdir()
            for place, number in enumerate(numbers):
                Path(name, side, f"{place}.json").hardlink_to(folder / f"{number}-{own}.json")
        return steadyrt.compare(Path(name, "A"), Path(name, "B")).verdict


def benchmark(splits, seed, processes):
    rng, hits = np.random.default_rng(seed), np.zeros((len(SIZES), len(FACTORS)))
    with TemporaryDirectory() as name:
        save_processes(Path(name), processes)
        for row, size in enumerate(SIZES):
            for _ in range(splits):
                a, b = rng.permutation(len(processes))[: 2 * size].reshape(2, size)
                for column, factor in enumerate(FACTORS):
                    claims = ("slower", "faster") if factor == 1 else ("slower",)
                    hits[row, column] += verdict(Path(name), a, b, factor) in claims
    return hits / splits


if __name__ == "__main__":
    splits = int(sys.argv[2]) if sys.argv[2:] else 100
    with zipfile.ZipFile(Path(sys.argv[1], "jmh", "data_reduced.zip")) as files:
        names = sorted(n for n in files.namelist() if "timeseries/" in n and n.endswith(".json"))
        series = [json.loads(files.read(name)) for name in names]
    with ProcessPoolExecutor() as pool:
        shares = np.mean(
            [*pool.map(partial(benchmark, splits), range(len(series)), series)], axis=0
        )
    found = " | ".join(f"Finds {factor - 1:.0%}" for factor in FACTORS[1:])
    print(f"| Processes | Trials | False alarms | {found} |\n{'|---' * (len(FACTORS) + 2)}|")
    for size, row in zip(SIZES, shares, strict=True):
        cells = " | ".join(f"{share:.1%}" for share in row)
        print(f"| {size} against {size} | {splits * len(series):,} | {cells} |")
