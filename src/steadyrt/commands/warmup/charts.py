"""The charts of `warmup`: the time within a run, from run to run, and after a pause."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from steadyrt.records.warmup import Warmup
from steadyrt.render.charts.canvas import SERIES, WARNING, Canvas, Chart, format_tick, shade
from steadyrt.render.charts.runs import Charts, run_charts, run_series
from steadyrt.render.charts.timeline import clock_log_chart, set_y_limits
from steadyrt.render.document import Topic
from steadyrt.render.views import traces

_MOST_TICKS = 8


def runs_chart(record: Warmup) -> Chart | None:
    means = record.run_means_ms
    if len(means) < 2:
        return None
    numbers = range(1, len(means) + 1)
    steady_from = record.settles_at_run or 1

    def draw(canvas: Canvas) -> None:
        clocks = [r.gpu.gpu_mhz.median if r.gpu and r.gpu.gpu_mhz else None for r in record.runs]
        panels = _with_clock(canvas, 120, numbers, clocks)
        panels[0].plot(numbers, means, "o-", color=SERIES[0], lw=1.4, ms=5)
        panels[0].set_ylabel("steady, ms")
        set_y_limits(panels[0], min(means), max(means), 0.01)
        if steady_from > 1:
            for axes in panels:
                shade(axes, 0.5, steady_from - 0.5)
        canvas.label_x("run", whole=True)

    shaded = " The shaded runs came before the steady state." if steady_from > 1 else ""
    return Chart(Topic.WARMUP, f"Each run's mean, after its own warm-up.{shaded}", draw)


def idle_chart(record: Warmup) -> Chart | None:
    pauses = record.idle
    if len(pauses) < 2:
        return None
    xs = range(len(pauses))
    on_gpu = bool(record.build and record.build.device)

    def draw(canvas: Canvas) -> None:
        panels = _with_clock(canvas, 170, xs, [p.gpu_mhz if on_gpu else None for p in pauses])
        axes = panels[0]
        (line,) = axes.plot(xs, [p.time_ms.value for p in pauses], "o-", color=SERIES[0], ms=5)
        keys = [(line, "query")]
        for x, time in enumerate(pause.time_ms for pause in pauses):
            if time.low is not None and time.high is not None:
                axes.plot([x] * 2, [time.low, time.high], color=SERIES[0], marker="_", lw=1.2)
        if on_gpu and all(compute := [pause.compute_ms or 0 for pause in pauses]):
            (line,) = axes.plot(xs, compute, "s-", color=SERIES[1], ms=4, lw=1.2)
            keys.append((line, "compute"))
        for x in (x for x in xs if pauses[x].pause_ms == record.slowdown_from_ms):
            line = axes.axvline(x, color=WARNING, ls="--", lw=1.2, zorder=1)
            keys.append((line, "slower from here"))
        axes.set_ylim(0, axes.get_ylim()[1] * 1.04)
        axes.set_ylabel("ms")
        every = -(-len(pauses) // _MOST_TICKS)
        canvas.label_x("pause before the query, ms")
        panels[-1].set_xticks(xs[::every], [format_tick(p.pause_ms) for p in pauses[::every]])
        canvas.legend(keys)

    caption = "The median time of a query after each pause, with its 95% interval."
    return Chart(Topic.IDLE, caption, draw)


def _with_clock(
    canvas: Canvas, height: int, xs: range, clocks: Sequence[float | None]
) -> list[Axes]:
    """Return an empty panel and, if the GPU's clock was read, a panel of it below."""
    known = {x: mhz for x, mhz in zip(xs, clocks, strict=False) if mhz}
    panels = canvas.stack(height, 65) if known else canvas.stack(height)
    if known:
        panels[1].plot(list(known), list(known.values()), "o-", color=SERIES[2], lw=1.4, ms=4)
        panels[1].set_ylabel("GPU MHz")
        set_y_limits(panels[1], min(known.values()), max(known.values()))
    return panels


def charts(record: Warmup, _: Warmup) -> Charts:
    numbers = {run.source: number for number, run in enumerate(record.runs, 1)}
    series = [run_series(trace, f"run {numbers[trace.run]}") for trace in traces(record)]
    yield from run_charts(series, "latency")
    yield runs_chart(record)
    yield idle_chart(record)
    yield from map(clock_log_chart, record.telemetry)
