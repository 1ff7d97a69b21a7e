"""The main figures of `variance`: the mean of all builds, or each device's if kinds differ."""

from steadyrt.analysis.grouping import group_by
from steadyrt.analysis.sampling.builds import by_device
from steadyrt.records.variance import Variance
from steadyrt.render.results import Result, build_or_setup, time_figures


def results(record: Variance) -> list[Result]:
    options = record.options.given_values() if record.options else {}
    if record.mean_ms:
        figures = time_figures(record.metric, record.mean_ms, record.tail)
        return [Result(record.source, options, build_or_setup(record.builds[0]), figures)]
    found, builds = [], by_device(record.builds)
    for alike in group_by(record.devices, lambda device: device.place.kind).values():
        for number, device in enumerate(sorted(alike, key=lambda one: one.place.name)):
            own = options | ({"device": number} if len(alike) > 1 else {})
            build = build_or_setup(builds[device.place][0])
            figures = time_figures(record.metric, device.mean_ms)
            found.append(Result(record.source, own, build, figures))
    return found
