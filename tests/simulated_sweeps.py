"""`sweep` on simulated configurations with planted truths. benchmarks/sweeping.py uses it too."""

from contextlib import nullcontext
from functools import cache
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from planted import noise
from simulated import MODEL, Machine, SimulatedBuild, Truth, query_times, running_on

import steadyrt
from steadyrt.commands.sweep import checks, race
from steadyrt.runner.outputs import BuildOutputs

NOISE = Truth(query_sd=0.03, process_sd=0.02, tail_share=0.05)
BATCHES, VARIANTS = (1, 2, 4, 8, 16, 32), 4
NEAR = 0.01


class Planted(NamedTuple):
    truth: Truth
    batch: int

    @property
    def items_per_s(self):
        return 1e3 * self.batch / self.truth.time_ms

    @property
    def p99_ms(self):
        return self.truth.time_ms * _p99_over_mean(self.truth._replace(time_ms=1))


@cache
def _p99_over_mean(truth):
    rng, count = np.random.default_rng(0), 4_000_000
    return np.quantile(query_times(truth, rng, count) * noise(rng, count, truth.process_sd), 0.99)


def configurations(rng, truth=NOISE):
    """Four variants that are about 3% apart, at six batch sizes. Batch 8 takes about 9 ms."""
    return [
        Planted(truth._replace(time_ms=(1 + batch) * noise(rng, 1, 0.03)[0]), batch)
        for batch in BATCHES
        for _ in range(VARIANTS)
    ]


def judge(planted, limit_ms, pick):
    """Return whether the pick meets the limit and is near the best, and whether it breaks it."""
    if pick is None:
        return False, False
    best = max((one.items_per_s for one in planted if one.p99_ms <= limit_ms), default=0)
    breaks = planted[pick].p99_ms > limit_ms
    return not breaks and planted[pick].items_per_s * (1 + NEAR) >= best, breaks


def simulate_sweep(planted, rng, **keywords):
    """Return the record, and the index of its pick. `--threads N` is configuration N."""
    machine = Machine(planted[0].truth, rng)

    def build_model(request, status):
        one = planted[request.options.threads - 1]
        built = SimulatedBuild(one.truth, machine, request)
        built.build.batch = one.batch
        return nullcontext(built)

    outputs = BuildOutputs(*[None] * len(BuildOutputs._fields))._replace(
        outputs=[{"y": np.ones(1)}]
    )
    with (
        running_on(machine, []),
        patch.multiple(checks, build_model=build_model, read_outputs=lambda _: outputs),
        patch.object(race, "perf_counter", lambda: machine.now_s),
    ):
        grid = {"threads": list(range(1, len(planted) + 1))}
        record = steadyrt.sweep(MODEL, grid=grid, no_reference=True, **keywords)
    best = record.named(record.best)
    return record, best and best.options["threads"] - 1


def measured_s(record):
    runs = (run for one in record.configs for run in (*one.runs, *one.fresh_runs))
    return sum(run.samples.latency_ms.sum() for run in runs) / 1e3
