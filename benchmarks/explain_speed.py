"""How long `steadyrt explain` takes over a long trace, beside `json.load`, and its memory; and the
same for a long CSV, beside the csv module.

    python benchmarks/explain_speed.py

Each is a fresh process, in turns. explain's time is the whole command's, start-up included;
json.load's is that call alone.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

ROUNDS = 5
# In a process of its own, since a child's peak memory starts from its parent's.
WRITE = f"""
import sys
sys.path.append({str(Path(__file__).parents[1] / "tests")!r})
import numpy as np, files, planted
times = planted.noise(np.random.default_rng(0), int(sys.argv[2]), 0.02, 0.5) / 2
open(sys.argv[1], "w").write(files.trace(times, h2d=0.0123456, d2h=0.00456789))
"""
JSON_LOAD = """
import json, sys, time
start = time.perf_counter()
rows = json.load(open(sys.argv[1]))
print(time.perf_counter() - start)
"""
WRITE_CSV = """
import random, sys
with open(sys.argv[1], "w") as file:
    file.write("iter,latency_ms\\n")
    file.writelines(f"{i},{random.gauss(12, 0.5):.3f}\\n" for i in range(int(sys.argv[2])))
"""
CSV_READ = """
import csv, sys, time
start = time.perf_counter()
times = [float(row["latency_ms"]) for row in csv.DictReader(open(sys.argv[1]))]
print(time.perf_counter() - start)
"""


def explain(path):
    start = perf_counter()
    command = [sys.executable, "-m", "steadyrt", "explain", path]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return perf_counter() - start, usage.ru_maxrss / 1024


def main(path, sizes, write, other, other_name):
    explain_s = []
    for rows in sizes:
        subprocess.run([sys.executable, "-c", write, path, str(rows)], check=True)
        command = [sys.executable, "-c", other, path]
        turns = [(*explain(path), float(subprocess.check_output(command))) for _ in range(ROUNDS)]
        ours_s, peak_mib, theirs_s = map(median, zip(*turns, strict=True))
        explain_s.append(ours_s)
        print(
            f"{rows:>9,} rows, {path.stat().st_size / 2**20:.0f} MiB: explain {ours_s:.2f} s and "
            f"{peak_mib:.0f} MiB, {other_name} {theirs_s:.2f} s, ratio {ours_s / theirs_s:.2f}"
        )
    print(f"Ten times the rows take {explain_s[1] / explain_s[0]:.1f} times as long.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder) / "times.json", (10**5, 10**6), WRITE, JSON_LOAD, "json.load")
        main(Path(folder) / "times.csv", (10**6, 10**7), WRITE_CSV, CSV_READ, "csv.DictReader")
