"""How far sampling the GPU's clocks moves the result.

    python benchmarks/telemetry_cost.py MODEL [SHAPES]

One long run, in which the sensor is read in one of each two blocks, chosen at random. Needs a GPU
and TensorRT.
"""

import sys
from time import perf_counter

import numpy as np
from ratios import typical_ratio

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.records.options import Options
from steadyrt.runner.building import build_model
from steadyrt.runner.jobs import Request

PAIRS, BLOCK_S = 150, 0.1
# The first pairs hold the warm-up, and the last one is cut short.
KEPT_BLOCKS = np.arange(10, 2 * PAIRS - 2)


class Intermittent:
    """A sensor that is read only in some blocks of time."""

    def __init__(self, sensor, read_in):
        self._sensor, self._read_in = sensor, read_in
        self._start = None

    def processes(self):
        return None

    def read(self):
        self._start = self._start or perf_counter()
        block = int((perf_counter() - self._start) / BLOCK_S)
        return self._sensor.read() if self._read_in[block % len(self._read_in)] else {}


def main(model, shapes, cuda_graph):
    first_is_read = np.random.default_rng(0).random(PAIRS) < 0.5
    read_in = np.column_stack([first_is_read, ~first_is_read]).ravel()
    request = Request(model, Options(backend="tensorrt", shapes=shapes, cuda_graph=cuda_graph), [])
    with build_model(request, lambda status: None) as built:
        built.sensor = Intermittent(built.sensor, read_in)
        built.run(LoopConfig(2 * PAIRS * BLOCK_S, 1, 500_000))
    (run,) = built.runs
    block = (run.samples.start_ms - run.telemetry.time_ms[0]) // (BLOCK_S * 1e3)

    readings = np.isfinite(run.telemetry.gpu_mhz).sum()
    print(f"{model}   {built.build.device.name}   CUDA graph {cuda_graph}   {readings} readings")
    for metric in ("latency_ms", "compute_ms", "round_trip_ms"):
        times = getattr(run.samples, metric)
        means = np.array([times[block == index].mean() for index in KEPT_BLOCKS])
        ratio = typical_ratio(means[read_in[KEPT_BLOCKS]], means[~read_in[KEPT_BLOCKS]])
        change, low, high = (f"{r - 1:+.3%}" for r in (ratio.value, ratio.low, ratio.high))
        print(f"  {metric:<16}{times.mean():.4f}   sampling adds {change} ({low} to {high})")


if __name__ == "__main__":
    for cuda_graph in (False, True):
        main(sys.argv[1], (sys.argv[2:] or [None])[0], cuda_graph)
