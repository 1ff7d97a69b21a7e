"""Combines the layer times of several processes into one profile."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from msgspec import structs

from steadyrt.analysis.layer_groups import Groups, by_module, by_operator
from steadyrt.errors import RunError
from steadyrt.records.columns import Column
from steadyrt.records.layers import LayerTime, Origin, Profile
from steadyrt.records.run import Run
from steadyrt.stats.intervals import mean_interval
from steadyrt.stats.ratios import paired_ratio
from steadyrt.stats.steady_state import find_steady_state


class ProcessLayerTimes(NamedTuple):
    """The layer times of one process at one shape, and its run without the profiler."""

    queries: Sequence[Mapping[str, float]]
    nodes: Mapping[str, Sequence[str]]
    averaged: int | None = None
    origins: Mapping[str, Sequence[Origin]] = {}
    plain: Run | None = None


def combine_layer_times(
    label: str,
    shapes: dict[str, str],
    processes: Sequence[ProcessLayerTimes],
    library: str,
    depth: int | None = None,
) -> Profile:
    names = list(dict.fromkeys(n for one in processes for query in one.queries for n in query))
    tables = [_steady_table(one, names) for one in processes]
    if not all(table.any() for table in tables):
        raise RunError(_why_empty(label, library, bool(names)))
    means, rows = np.array([table.mean(axis=0) for table in tables]), np.concatenate(tables)
    sums, nodes = means.sum(axis=1), {k: v for one in processes for k, v in one.nodes.items()}
    layers, averaged = [], sum(one.averaged or 0 for one in processes)
    count = averaged or len(rows)
    for index, name in enumerate(names):
        average = mean_interval(means[:, index])
        layer = structs.replace(
            LayerTime(name, 0) if averaged else LayerTime.of(name, rows[:, index].tolist()),
            average_ms=average.value,
            total_ms=average.value * count,
            percent=100 * average.value / fmean(sums),
            low_ms=average.low,
            high_ms=average.high,
            nodes=tuple(nodes.get(name, ())),
        )
        layers.append(layer)
    profile = Profile(source=label, iterations=count, layers=layers, shapes=shapes)
    profile.layers_ms, columns = mean_interval(sums), {name: i for i, name in enumerate(names)}

    def totals(groups: Groups) -> list[LayerTime]:
        found = []
        for name, own in groups.items():
            time = mean_interval(means[:, [columns[layer] for layer in own]].sum(axis=1))
            share = 100 * time.value / fmean(sums)
            found.append(
                LayerTime(name, time.value, percent=share, low_ms=time.low, high_ms=time.high)
            )
        return sorted(found, key=lambda one: -one.average_ms)

    origins = {name: own for one in processes for name, own in one.origins.items()}
    profile.modules = totals(
        by_module({one.name: one.average_ms for one in layers}, origins, depth)
    )
    profile.operators = totals(by_operator(names, origins))
    if runs := [one.plain for one in processes if one.plain]:
        plain = np.array([(run.compute_ms or run.latency_ms).mean for run in runs])
        profile.plain_ms = mean_interval(plain)
        profile.overhead = paired_ratio(plain, sums, 0.95, sequential=False)
    return profile


def _steady_table(process: ProcessLayerTimes, names: list[str]) -> Column:
    """Return a row of layer times for each steady query.

    The first query sets the profiler up. A query with no layer was lost by the profiler.
    """
    queries = process.queries if process.averaged else process.queries[1:]
    table = np.array([[query.get(name, 0.0) for name in names] for query in queries if query])
    return table[find_steady_state(table.sum(axis=1)).start_query :] if table.size else table


def _why_empty(label: str, library: str, has_layers: bool) -> str:
    start = f"{library}'s profiler gave no times at {label}, so there is no profile:"
    if has_layers:
        return f"{start} every layer took less time than it can measure. Use a larger shape."
    cause = "another profiler, such as Nsight, is attached."
    if library == "PyTorch":
        cause = "CUPTI cannot read the GPU. CUPTI needs libcupti, no other profiler attached, and "
        cause += "on some systems root."
    return f"{start} it reported no layer. The model computes nothing at this shape, or {cause}"
