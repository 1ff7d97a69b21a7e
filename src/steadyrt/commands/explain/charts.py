"""Chooses the charts of a user's files."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from steadyrt.commands.explain.run_view import main_time
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import ClockLog, FileRun
from steadyrt.records.layers import Profile
from steadyrt.render.charts.canvas import Canvas, Chart
from steadyrt.render.charts.rows import profile_chart
from steadyrt.render.charts.runs import Charts, run_charts, run_series
from steadyrt.render.charts.timeline import clock_log_chart, draw_readings, reading_times_ms
from steadyrt.render.document import Topic
from steadyrt.render.text import queries
from steadyrt.render.traces import read_trace


def charts(subject: object, record: Explanation) -> Charts:
    match subject:
        case FileRun():
            yield from _run_charts(subject, record.telemetry)
        case ClockLog():
            yield clock_log_chart(subject)
        case Profile():
            yield profile_chart(subject)


def _run_charts(run: FileRun, logs: Sequence[ClockLog]) -> Charts:
    if not (trace := read_trace(run)):
        yield _averages_chart(run)
        return
    note, ended = "", run.inference_ended
    for log in sorted(logs, key=lambda log: -log.samples_with_gpu_mhz):
        is_usable = run.source in log.lined_up_with and log.gpu_mhz and trace.telemetry is None
        if is_usable and ended and log.started and log.readings:
            # trtexec's log gives only the whole second in which the run ended.
            ended_ms = (ended - log.started).total_seconds() * 1e3 + 500
            time_ms = reading_times_ms(log) - ended_ms + trace.samples.end_ms[-1]
            trace = replace(trace, telemetry=structs.replace(log.readings, time_ms=time_ms))
            note = f"The clock is from {log.source}, and may be drawn up to a second early or late."
    yield from run_charts([run_series(trace)], (main_time(run) or ["latency"])[0], note)


def _averages_chart(run: FileRun) -> Chart | None:
    """Return a chart of a log's lines of averages, for a run that has no times file."""
    averages = run.averages
    if not averages or not averages.complete or len(averages.compute_ms) < 3:
        return None

    def draw(canvas: Canvas) -> None:
        (axes,) = canvas.stack(150)
        times = np.array(averages.compute_ms)
        lines = np.arange(1.0, len(times) + 1)
        draw_readings(axes, [(lines, times)], "compute time, ms", canvas.width, are_times=True)
        canvas.label_x("line of the log", whole=True)

    caption = (
        f"Each of the log's lines is the mean of {queries(averages.size)}, "
        "which hides spikes. --exportTimes saves every query."
    )
    return Chart(Topic.TIME, caption, draw)
