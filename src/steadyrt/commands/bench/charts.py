"""The charts of a measurement."""

from steadyrt.records.bench import Bench
from steadyrt.render.charts.layers import profile_chart
from steadyrt.render.charts.runs import Charts, lane_of, run_charts
from steadyrt.render.views import traces


def charts(record: Bench, _: Bench) -> Charts:
    yield from run_charts([lane_of(trace, trace.run) for trace in traces(record)], "latency")
    yield from map(profile_chart, record.profiles)
