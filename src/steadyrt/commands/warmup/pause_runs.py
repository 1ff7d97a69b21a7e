"""One process, driven with pauses and in other loops. Every pass repeats all of them.

A pass has too few queries for a mix of samples. So it runs one sample throughout, and the passes
take theirs evenly from the smallest to the largest.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing

from msgspec import structs

from steadyrt.analysis.run import lead_in_queries
from steadyrt.backends.cuda.graphs import CaptureFailed
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.commands.warmup.pauses import Stretch, Sweep
from steadyrt.records.build import Loop
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.jobs import Order
from steadyrt.runner.process import Process
from steadyrt.runner.schedule import MAX_QUERIES

PASSES = 5
DEFAULT_PAUSES_MS = (1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0)
TRTEXEC_10 = Loop("pipelined", cuda_graph=False, spin_wait=False, transfers=True)
_STRETCH_S, _LEAD_IN_S = 0.2, 0.05
Status = Callable[[str], None]


def sweep(built: BuiltModel, pauses_ms: Sequence[float], warmup_s: float, status: Status) -> Sweep:
    """The pauses rise within a pass, so a governor has the time at low load that it needs."""
    found: dict[float, list[Stretch]] = defaultdict(list)
    with closing(built.start("the idle sweep")) as process:
        process.wait_until_loaded()
        for number in range(PASSES):
            status(f"idle sweep, pass {number + 1} of {PASSES}")
            found[0].append(_busy(process, number, warmup_s))
            for pause_ms in pauses_ms:
                found[pause_ms].append(_paused(process, number, pause_ms / 1e3))
    return found


def ladder(
    built: BuiltModel, rate_qps: float, warmup_s: float, status: Status
) -> tuple[dict[str, list[Stretch]], list[Stretch]]:
    """From trtexec's best loop to the application's, a change at a time; and trtexec 10's loop."""
    try:
        return _climb(built, rate_qps, warmup_s, status, with_graph=True)
    except CaptureFailed:
        # A failed capture can leave its process unusable.
        return _climb(built, rate_qps, warmup_s, status, with_graph=False)


def _rungs(own: Loop, with_graph: bool) -> dict[str, Loop | None]:
    if own.cuda_graph is None:
        return {"loop": None}
    loop = Loop("pipelined", cuda_graph=with_graph, spin_wait=True, transfers=False)
    rungs: dict[str, Loop | None] = {"trtexec": loop}
    fields = {"pipelining": "regime", "transfers": "transfers", "enqueue": "cuda_graph"}
    for name, field in (fields | {"blocking": "spin_wait"}).items():
        if getattr(loop, field) != getattr(own, field):
            loop = rungs[name] = structs.replace(loop, **{field: getattr(own, field)})
    return rungs


def _climb(
    built: BuiltModel, rate_qps: float, warmup_s: float, status: Status, *, with_graph: bool
) -> tuple[dict[str, list[Stretch]], list[Stretch]]:
    own = built.build.loop
    rungs, older = _rungs(own, with_graph), []
    found: dict[str, list[Stretch]] = defaultdict(list)
    with closing(built.start("the comparison of loops")) as process:
        process.wait_until_loaded()
        for number in range(PASSES):
            status(f"loops, pass {number + 1} of {PASSES}")
            for index, (name, loop) in enumerate(rungs.items()):
                found[name].append(_busy(process, number, 0 if index else warmup_s, loop))
            if own.transfers:
                older.append(_busy(process, number, 0, TRTEXEC_10))
            pause_s = max(1 / rate_qps - found[name][-1].caller_ms() / 1e3, 0)
            found["idle"].append(_paused(process, number, pause_s, loop, least_s=2 * _STRETCH_S))
    return found, older


def _order(pace: LoopConfig, loop: Loop | None, number: int) -> Order:
    return Order(pace, loop, size_quantile=(number + 0.5) / PASSES)


def _busy(process: Process, number: int, warmup_s: float, loop: Loop | None = None) -> Stretch:
    lead_in_s = max(warmup_s, _LEAD_IN_S)
    pace = LoopConfig(_STRETCH_S, 3, MAX_QUERIES, lead_in_s)
    queries, origin_s = process.carry_out(_order(pace, loop, number))
    first = lead_in_queries(queries, lead_in_s * 1e3)
    return Stretch(queries, first, process.telemetry(origin_s, forget=True))


def _paused(
    process: Process,
    number: int,
    pause_s: float,
    loop: Loop | None = None,
    least_s: float = _STRETCH_S,
) -> Stretch:
    pace = LoopConfig(least_s, 3 if pause_s < 0.5 else 2, MAX_QUERIES, idle_s=pause_s)
    queries, origin_s = process.carry_out(_order(pace, loop, number))
    return Stretch(queries, 1, process.telemetry(origin_s, forget=True))
