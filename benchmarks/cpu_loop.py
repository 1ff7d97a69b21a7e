"""What the CPU loop costs, beside a bare `session.run` loop on the same session.

    python benchmarks/cpu_loop.py [MODEL [SHAPES]]

Both run in one process, in short turns and in random order, on one thread.
"""

import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
from prepared import prepare
from ratios import typical_ratio

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.records.options import Options
from steadyrt.render.numbers import format_estimate

ROUNDS, TURN_S = 300, 0.02


def bare_median_ms(session, feed, count):
    times = []
    for _ in range(count):
        start = perf_counter()
        session.run(None, feed)
        times.append(perf_counter() - start)
    return np.median(times) * 1e3


def main(folder, model="demo:tiny", shapes=None):
    options = Options(backend="onnxruntime", shapes=shapes, threads=1)
    _, backend, build, samples = prepare(model, options, folder)
    runner = backend.load(samples, build.loop)
    count = len(runner.measure(LoopConfig(TURN_S, 3, 100_000)).queries.start_ms)
    turns = (
        lambda: bare_median_ms(runner.session, samples[0], count),
        lambda: np.median(runner.measure(LoopConfig(0, count, count)).queries.latency_ms),
    )
    rng, medians = np.random.default_rng(0), np.empty((ROUNDS, 2))
    for row in medians:
        for index in rng.permutation(2):
            row[index] = turns[index]()
    bare, ours = np.median(medians, axis=0)
    ratio, interval = format_estimate(typical_ratio(medians[:, 1], medians[:, 0]))
    print(f"{model}   {build.library} {build.library_version}")
    print(f"  bare {bare:.5f} ms   steadyrt {ours:.5f} ms   ratio {ratio} ({interval})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), *sys.argv[1:])
