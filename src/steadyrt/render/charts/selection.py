"""Which charts each subject gets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from steadyrt.formats.record_file import AnyRecord
from steadyrt.records.bench import Bench
from steadyrt.records.clock_log import ClockLog
from steadyrt.records.columns import Queries, Telemetry
from steadyrt.records.comparison import Comparison
from steadyrt.records.diff import Diff
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import FileRun
from steadyrt.records.layers import Profile
from steadyrt.records.locking import LockSearch
from steadyrt.records.profiling import Profiling
from steadyrt.records.sampling import Metric, SampledBuild
from steadyrt.records.variance import Variance
from steadyrt.records.warmup import Warmup
from steadyrt.render.charts import builds, settling
from steadyrt.render.charts.canvas import Chart, series_colour
from steadyrt.render.charts.distribution import distribution
from steadyrt.render.charts.layers import changes_chart, profile_chart
from steadyrt.render.charts.readings import clock_log_chart, reading_times_ms
from steadyrt.render.charts.timeline import Lane, timeline
from steadyrt.render.file_run import headline
from steadyrt.render.profiling import at_shapes
from steadyrt.render.traces import Trace, build_traces, device_name, read_trace, traces

Charts = Iterator[Chart | None]


def charts_of(subject: object, record: AnyRecord) -> list[Chart]:
    """Nothing is drawn yet."""
    return list(filter(None, _charts(subject, record)))


def _charts(subject: object, record: AnyRecord) -> Charts:
    match subject:
        case Bench():
            yield from _runs([_lane(trace, trace.run) for trace in traces(subject)], "latency")
            yield from map(profile_chart, subject.profiles)
        case FileRun() if isinstance(record, Explanation):
            yield from _file_run(subject, record.telemetry)
        case ClockLog():
            yield clock_log_chart(subject)
        case Profile():
            yield profile_chart(subject)
        case Profiling():
            yield from (profile_chart(one, f"{at_shapes(one)}. ") for one in subject.profiles)
        case Comparison():
            yield from _comparison(subject)
        case Variance():
            yield from _variance(subject)
        case Warmup():
            yield from _warmup(subject)
        case LockSearch():
            yield builds.race_chart(subject)
        case Diff():
            changes = ((change.layer, change.delta_ms) for change in subject.changed)
            yield changes_chart(changes, "A changed layer's time in B less that in A")


def _lane(trace: Trace, label: str = "", colour: int = 0, metric: Metric = "latency") -> Lane:
    compute_ms = trace.samples.compute_ms if metric == "compute" else None
    times_ms = trace.samples.latency_ms if compute_ms is None else compute_ms
    return Lane(trace, times_ms, label, series_colour(colour))


def _time_name(metric: Metric) -> str:
    return "compute time" if metric == "compute" else "latency"


def _runs(lanes: list[Lane], name: str, note: str = "") -> Charts:
    yield timeline(lanes, name, note=note)
    yield distribution({"": lanes}, name)


def _file_run(run: FileRun, logs: Sequence[ClockLog]) -> Charts:
    if not (trace := read_trace(run)):
        yield settling.averages_chart(run)
        return
    note = ""
    if trace.telemetry is None and (lined_up := _lined_up(run, trace.samples, logs)):
        trace = replace(trace, telemetry=lined_up[1])
        note = f"The clock is from {lined_up[0]}, and may be placed up to a second early or late."
    yield from _runs([_lane(trace)], (headline(run) or ["latency"])[0], note)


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


def _comparison(record: Comparison) -> Charts:
    colours = {side.label: index for index, side in enumerate(record.sides)}
    lanes = [_lane(one, one.side, colours[one.side], record.metric) for one in traces(record)]
    note = ""
    if all(side.live for side in record.sides):
        lanes.sort(key=lambda lane: lane.trace.round or 0)
        note = "The sides of a round took turns, which leaves gaps."
        note *= record.design == "interleaved"
    name = _time_name(record.metric)
    yield timeline(lanes, name, note=note)
    sides = {
        f"{side.label}: {side.name}": [lane for lane in lanes if lane.label == side.label]
        for side in record.sides
    }
    yield distribution(sides, name)
    yield builds.ratios_chart(record)
    yield builds.sides_chart(record)


def _variance(record: Variance) -> Charts:
    yield builds.components_chart(record)
    changes = ((layer.layer, layer.delta_ms) for layer in record.varying_layers)
    yield changes_chart(changes, "A layer's time in the slowest variant less that in the fastest")
    devices = _by_device(record.builds)
    for name, own in devices.items():
        prefix = f"On {name or 'an unnamed device'}. " * (len(devices) > 1)
        yield from _one_device(own, record.metric, prefix)


def _by_device(sampled: Sequence[SampledBuild]) -> dict[str, list[SampledBuild]]:
    """Times are set side by side only within one device."""
    devices: dict[str, list[SampledBuild]] = {}
    for build in sampled:
        devices.setdefault(device_name(build), []).append(build)
    return devices if len(devices.keys() - {""}) > 1 else {"": list(sampled)}


def _one_device(own: Sequence[SampledBuild], metric: Metric, prefix: str) -> Charts:
    def lanes(*chosen: SampledBuild) -> list[Lane]:
        return [_lane(trace, trace.build, metric=metric) for trace in build_traces(chosen)]

    note = "The runs are grouped by build, whatever their order in time." * (len(own) > 1)
    yield timeline(lanes(*own), _time_name(metric), prefix=prefix, note=note)
    ranked = sorted(own, key=lambda build: build.mean_ms)
    fastest, slowest = ranked[0], ranked[-1]
    ends = {f"fastest: {fastest.name}": lanes(fastest), f"slowest: {slowest.name}": lanes(slowest)}
    yield distribution(ends if len(own) > 1 else {"": lanes(*own)}, _time_name(metric), prefix)
    yield builds.builds_chart(own, metric, prefix)


def _warmup(record: Warmup) -> Charts:
    numbers = {run.source: number for number, run in enumerate(record.runs, 1)}
    lanes = [_lane(trace, f"run {numbers[trace.run]}") for trace in traces(record)]
    yield from _runs(lanes, "latency")
    yield settling.runs_chart(record)
    yield settling.idle_chart(record)
    yield from map(clock_log_chart, record.telemetry)
