"""`steadyrt.measure`."""

from collections.abc import Callable
from time import perf_counter
from typing import Annotated

from msgspec import Struct, structs

from steadyrt.analysis.bench.assemble import assemble
from steadyrt.commands.measure.timing import time_callable
from steadyrt.errors import InputError
from steadyrt.interface.declarations import parse
from steadyrt.interface.values import Precision, Seconds
from steadyrt.records.bench import Bench, Stop
from steadyrt.records.build import Build, Model
from steadyrt.records.flag import Flag
from steadyrt.records.options import Options
from steadyrt.runner import schedule
from steadyrt.telemetry.environment import describe_environment


class _Goal(Struct):
    precision: Annotated[Precision, Flag("")] = schedule.DEFAULT_PRECISION
    max_time: Annotated[Seconds, Flag("")] = schedule.DEFAULT_MAX_TIME_S


def measure(
    function: Callable[[], object],
    *,
    sync: Callable[[], object] | None = None,
    precision: float | str = "1%",
    max_time: float = schedule.DEFAULT_MAX_TIME_S,
) -> Bench:
    """Measures a callable that takes no arguments, in this process, on the host's clock.

    Where this process uses CUDA, each call is timed until the current GPU is done. `sync` is
    called in place of that wait, as for another device. The intervals cover this process only. An
    exception from the callable reaches the caller unchanged.
    """
    if not callable(function):
        raise InputError("measure takes a callable, such as lambda: model(x), not its result.")
    share, max_time_s = structs.astuple(
        parse(_Goal, {"precision": precision, "max_time": max_time})
    )

    start = perf_counter()
    run, reason = time_callable(function, sync, share, max_time_s)
    stop = Stop(reason, perf_counter() - start, share, max_time_s)
    environment = describe_environment()
    build = Build(
        backend="python",
        library="Python",
        library_version=environment.python,
        clocks={"latency_ms": "host", "throughput_qps": "host"},
    )
    model = Model(getattr(function, "__qualname__", type(function).__qualname__), "callable")
    return assemble(model, build, Options(), environment, [run], stop)
