"""One engine under NVIDIA's trtexec and under `steadyrt trtexec`, in turns.

    python benchmarks/beside_trtexec.py ENGINE [--rounds N] [--duration S] [-- TRTEXEC FLAGS]

Each turn is a fresh process. trtexec has to be on the PATH, and of the bindings' version.
"""

import argparse
import re
import subprocess

import numpy as np
from ratios import ratio_text

import steadyrt

LOOPS = {
    "transfers": [],
    "no transfers": ["--noDataTransfers"],
    "graph, transfers": ["--useCudaGraph"],
    "graph, no transfers": ["--useCudaGraph", "--noDataTransfers"],
}


def theirs(flags):
    log = subprocess.check_output(["trtexec", *flags], text=True, stderr=subprocess.STDOUT)
    patterns = r"GPU Compute Time: min.*? mean = (\S+) ms", r"Throughput: (\S+) qps"
    return [float(re.search(pattern, log)[1]) for pattern in patterns]


def ours(flags):
    (run,) = steadyrt.trtexec(flags).runs
    return [run.compute_ms.mean, run.throughput_qps]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("engine")
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--duration", type=float, default=1.0)
    given = parser.parse_intermixed_args()
    print(f"{'':<21}{'trtexec: ms, qps':<22}{'compute ratio':<26}throughput ratio")
    for name, loop in LOOPS.items():
        flags = [f"--loadEngine={given.engine}", f"--duration={given.duration}", *loop]
        results = {theirs: [], ours: []}
        for number in range(given.rounds):
            for tool in (ours, theirs) if number % 2 else (theirs, ours):
                results[tool].append(tool([*flags, *given.flags]))
        (our_ms, our_qps), (their_ms, their_qps) = (np.array(results[t]).T for t in (ours, theirs))
        figures = f"{their_ms.mean():.4f}, {their_qps.mean():,.0f}"
        ratios = f"{ratio_text(our_ms, their_ms):<26}{ratio_text(our_qps, their_qps)}"
        print(f"{name:<21}{figures:<22}{ratios}", flush=True)


if __name__ == "__main__":
    main()
