"""The main figures of a sweep: those of each configuration."""

from steadyrt.commands.sweep.view import result_of
from steadyrt.records.sweep import Sweep
from steadyrt.render.results import Result


def results(record: Sweep) -> list[Result]:
    return [
        Result(
            one.model,
            one.options,
            one.build,
            {"p50_ms": one.p50_ms, "p99_ms": one.p99_ms, "items_per_s": one.items_per_s},
            result_of(record, one),
        )
        for one in record.configs
    ]
