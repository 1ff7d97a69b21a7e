"""Times several builds in turns, in rounds of fresh processes."""

from contextlib import ExitStack

import numpy as np
from ratios import ratio_text

from steadyrt.records.options import Options
from steadyrt.runner.building import build_model
from steadyrt.runner.jobs import Request
from steadyrt.runner.rounds import time_round
from steadyrt.runner.targets import with_lock

ROUNDS, RUN_S = 4, 0.4


def locked_request(model, lock):
    return with_lock(Request(model, Options(), [], telemetry=False), lock)


def time_in_turns(requests, metric):
    """Return the builds, which are closed, and each one's time in every round."""
    with ExitStack() as stack:
        builds = [stack.enter_context(build_model(one, lambda _: None)) for one in requests]
        rounds = [time_round(builds, metric, RUN_S, rounds_left=n) for n in range(ROUNDS, 0, -1)]
        return builds, np.array(rounds).T


def show(name, ours, theirs):
    times = f"{ours.mean():.4f} ms over the {theirs.mean():.4f} ms of {name}"
    print(f"{times}: {ratio_text(ours, theirs)}", flush=True)
