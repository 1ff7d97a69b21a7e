"""steadyrt's throughput on ONNX Runtime's CUDA provider, over that of a bare loop.

    python benchmarks/onnxruntime_loop.py MODEL.onnx SHAPES

Both run one query at a time on bound device buffers, without copies, in alternating rounds: first
in one process, and then each in fresh processes.
"""

import subprocess
import sys
import time

import numpy as np
import onnxruntime
from ratios import ratio_text

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.formats.shapes import parse_shapes
from steadyrt.records.options import Options
from steadyrt.runner.building import build_model
from steadyrt.runner.jobs import Request, open_built

TURNS, PROCESSES, RUN_S = 14, 8, 0.4


def bare_loop(model, shapes):
    """Return a function that measures queries per second."""
    onnxruntime.preload_dlls()
    session = onnxruntime.InferenceSession(model, providers=["CUDAExecutionProvider"])
    assert session.get_providers()[0] == "CUDAExecutionProvider"
    binding, rng = session.io_binding(), np.random.default_rng(0)
    for name, shape in parse_shapes(shapes).items():
        values = rng.uniform(-1, 1, shape).astype(np.float32)
        binding.bind_ortvalue_input(name, onnxruntime.OrtValue.ortvalue_from_numpy(values, "cuda"))
    for output in session.get_outputs():
        binding.bind_output(output.name, "cuda")

    def measure():
        for _ in range(50):
            session.run_with_iobinding(binding)
        start, queries = time.perf_counter(), 0
        while (took_s := time.perf_counter() - start) < RUN_S:
            session.run_with_iobinding(binding)
            queries += 1
        return queries / took_s

    return measure


def _bare_in_a_fresh_process(model, shapes):
    return float(subprocess.check_output([sys.executable, __file__, model, shapes, "bare"]))


def _show(name, pairs):
    ours, theirs = np.array(pairs).T
    print(f"{name}: {ratio_text(ours, theirs)}")
    print(f"  steadyrt, queries/s {ours.round()}\n  bare loop {theirs.round()}", flush=True)


def main(model, shapes):
    options = Options(backend="onnxruntime", provider="cuda", transfers=False, shapes=shapes)
    config, bare = LoopConfig(RUN_S, 5, 100_000), bare_loop(model, shapes)
    with build_model(Request(model, options, []), lambda _: None) as built:
        backend, samples = open_built(built.result)
        (runner := backend.load(samples, built.build.loop)).query()

        def own():
            return 1e3 / np.diff(runner.measure(config).queries.start_ms)[10:].mean()

        def fresh():
            return built.run(config).throughput_qps, _bare_in_a_fresh_process(model, shapes)

        _show("in one process", [(own(), bare()) for _ in range(TURNS)])
        _show("in fresh processes", [fresh() for _ in range(PROCESSES)])


if __name__ == "__main__":
    print(bare_loop(*sys.argv[1:3])()) if sys.argv[3:] else main(*sys.argv[1:])
