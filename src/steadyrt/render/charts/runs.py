"""The charts of some runs: their queries over time, and how their times are spread."""

from collections.abc import Iterator

from steadyrt.records.options import Metric
from steadyrt.render.charts.canvas import Chart, series_colour
from steadyrt.render.charts.distribution import distribution
from steadyrt.render.charts.timeline import Lane, timeline
from steadyrt.render.traces import Trace

Charts = Iterator[Chart | None]


def lane_of(trace: Trace, label: str = "", colour: int = 0, metric: Metric = "latency") -> Lane:
    compute_ms = trace.samples.compute_ms if metric == "compute" else None
    times_ms = trace.samples.latency_ms if compute_ms is None else compute_ms
    return Lane(trace, times_ms, label, series_colour(colour))


def time_name(metric: Metric) -> str:
    return "compute time" if metric == "compute" else "latency"


def run_charts(lanes: list[Lane], name: str, note: str = "") -> Charts:
    yield timeline(lanes, name, note=note)
    yield distribution({"": lanes}, name)
