"""Chooses the charts of a measurement."""

from steadyrt.records.bench import Bench
from steadyrt.render.charts.rows import profile_chart
from steadyrt.render.charts.runs import Charts, run_charts, run_series
from steadyrt.render.views import traces


def charts(record: Bench, _: Bench) -> Charts:
    yield from run_charts([run_series(trace, trace.run) for trace in traces(record)], "latency")
    yield from map(profile_chart, record.profiles)
