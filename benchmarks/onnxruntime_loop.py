"""steadyrt's throughput on ONNX Runtime's CUDA provider, over that of a bare loop.

    python benchmarks/onnxruntime_loop.py MODEL.onnx SHAPES

Both run one query at a time on bound device buffers, without copies, in alternating rounds.
"""

import sys
import time
from statistics import median

import numpy as np
import onnxruntime

import steadyrt
from steadyrt.formats.shapes import parse_shapes

ROUNDS, RUN_S = 3, 2.0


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


def main(model, shapes):
    options = {"backend": "onnxruntime", "provider": "cuda", "transfers": False, "shapes": shapes}
    bare, ratios = bare_loop(model, shapes), []
    for _ in range(ROUNDS):
        ours = steadyrt.bench(model, runs=1, run_time=RUN_S, **options).runs[0].throughput_qps
        ratios.append(ours / (theirs := bare()))
        print(f"steadyrt {ours:.1f} queries/s, bare loop {theirs:.1f}", flush=True)
    print(f"median ratio {median(ratios):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
