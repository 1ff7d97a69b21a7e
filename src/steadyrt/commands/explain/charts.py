"""The charts of a user's files."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from steadyrt.commands.explain.run_view import headline
from steadyrt.records.clock_log import ClockLog
from steadyrt.records.columns import Queries, Telemetry
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import FileRun
from steadyrt.records.layers import Profile
from steadyrt.render.charts.canvas import (
    SERIES,
    Canvas,
    Chart,
    round_ticks,
)
from steadyrt.render.charts.layers import profile_chart
from steadyrt.render.charts.readings import (
    LEAST_RANGE,
    clock_log_chart,
    draw_readings,
    reading_times_ms,
)
from steadyrt.render.charts.runs import Charts, lane_of, run_charts
from steadyrt.render.document import Topic
from steadyrt.render.text import queries
from steadyrt.render.traces import read_trace


def _file_run(run: FileRun, logs: Sequence[ClockLog]) -> Charts:
    if not (trace := read_trace(run)):
        yield averages_chart(run)
        return
    note = ""
    if trace.telemetry is None and (lined_up := _lined_up(run, trace.samples, logs)):
        trace = replace(trace, telemetry=lined_up[1])
        note = f"The clock is from {lined_up[0]}, and may be placed up to a second early or late."
    yield from run_charts([lane_of(trace)], (headline(run) or ["latency"])[0], note)


def _lined_up(
    run: FileRun, samples: Queries, logs: Sequence[ClockLog]
) -> tuple[str, Telemetry] | None:
    """A log's readings on the run's time axis, by the whole second in which the run ended."""
    for log in sorted(logs, key=lambda log: -log.samples_with_gpu_mhz):
        ended, readings = run.inference_ended, log.readings
        if run.source in log.lined_up_with and ended and log.started and log.gpu_mhz and readings:
            ended_ms = (ended - log.started).total_seconds() * 1e3 + 500
            time_ms = reading_times_ms(log) - ended_ms + samples.end_ms[-1]
            return log.source, structs.replace(readings, time_ms=time_ms)
    return None


def averages_chart(run: FileRun) -> Chart | None:
    """All that a log without its times file shows of a run's course."""
    averages = run.averages
    if not averages or not averages.complete or len(averages.compute_ms) < 3:
        return None

    def draw(canvas: Canvas) -> None:
        (axes,) = canvas.stack(150)
        times = np.array(averages.compute_ms)
        lines = np.arange(1.0, len(times) + 1)
        draw_readings(
            axes, [(lines, times)], "compute time, ms", canvas.width, SERIES[0], LEAST_RANGE
        )
        axes.set_xlabel("line of the log")
        axes.xaxis.set_major_locator(round_ticks(5, whole=True))

    caption = (
        f"Each of the log's lines is the mean of {queries(averages.size)}, "
        "which hides spikes. --exportTimes keeps every query."
    )
    return Chart(Topic.TIME, caption, draw)


def charts(subject: object, record: Explanation) -> Charts:
    match subject:
        case FileRun():
            yield from _file_run(subject, record.telemetry)
        case ClockLog():
            yield clock_log_chart(subject)
        case Profile():
            yield profile_chart(subject)
