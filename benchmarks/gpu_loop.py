"""What the GPU loop costs, beside bare graph launches and Polygraphy, and whether it is right.

    python benchmarks/gpu_loop.py MODEL [SHAPES]

All three run one engine in one process, in turns. Needs a GPU, TensorRT and polygraphy.
"""

import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter

import numpy as np
import onnxruntime
from prepared import prepare
from ratios import typical_ratio

from steadyrt.backends.cuda import driver
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.records.options import Options
from steadyrt.render.numbers import format_estimate

ROUNDS, TURN_S = 8, 0.25


def bare_launches(context):
    """Back-to-back launches of a graph, with no events and one wait at the end."""
    cu, check = driver.api(), driver.check
    stream = check(cu.cuStreamCreate(1))
    check(cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))
    context.enqueue(int(stream))
    graph = check(cu.cuGraphInstantiate(check(cu.cuStreamEndCapture(stream)), 0))

    def turn(count):
        start = perf_counter()
        for _ in range(count):
            cu.cuGraphLaunch(graph, stream)
        check(cu.cuStreamSynchronize(stream))
        return count / (perf_counter() - start)

    return turn


def our_loop(runner):
    def turn(count):
        queries = runner.measure(LoopConfig(0, count, count)).queries
        return count / (queries.end_ms[-1] - queries.start_ms[0]) * 1e3

    return turn


def polygraphy_runner(context, sample, stack):
    """At its fastest: inputs already on the GPU, no checks, and outputs left there."""
    from polygraphy import cuda
    from polygraphy.backend.trt import TrtRunner

    runner = stack.enter_context(TrtRunner(context))
    sample = {
        name: cuda.DeviceArray(values.shape, values.dtype).copy_from(values)
        for name, values in sample.items()
    }

    def turn(count):
        start = perf_counter()
        for _ in range(count):
            runner.infer(sample, check_inputs=False, copy_outputs_to_host=False)
        return count / (perf_counter() - start)

    return turn


def main(stack, model, shapes=None):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    loop = {"pipelined": True, "cuda_graph": True, "transfers": False}
    options = Options(backend="tensorrt", shapes=shapes, **loop)
    path, backend, build, samples = prepare(model, options, folder)
    print(f"{model}   {build.library} {build.library_version}   {build.device.name}")
    os.environ["POLYGRAPHY_USE_TENSORRT_RTX"] = str(int(build.backend == "tensorrt-rtx"))

    runner, spare = (backend.load(samples, build.loop) for _ in range(2))
    runner.query()
    turns = {
        "bare graph launches": bare_launches(runner.workloads[0]),
        "steadyrt, pipelined": our_loop(runner),
        "Polygraphy": polygraphy_runner(spare.workloads[0].handle, samples[0], stack),
    }
    counts = {name: int(turn(100) * TURN_S) + 1 for name, turn in turns.items()}
    rates = np.array([[turn(counts[name]) for name, turn in turns.items()] for _ in range(ROUNDS)])
    for name, own in zip(turns, rates.T, strict=True):
        ratio, interval = format_estimate(typical_ratio(own, rates[:, 0]))
        print(f"  {name:<26}{own.mean():>10,.1f} qps   ratio {ratio} ({interval})")

    expected = onnxruntime.InferenceSession(path).run(None, samples[0])[0]
    found = next(iter(runner.outputs().values()))
    error = np.abs(found - expected).max() / np.abs(expected).max()
    print(f"  largest difference from ONNX Runtime, over the largest output: {error:.1e}")
    assert error < 1e-2


if __name__ == "__main__":
    with ExitStack() as stack:
        main(stack, *sys.argv[1:])
