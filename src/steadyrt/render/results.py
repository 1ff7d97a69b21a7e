"""The main figures of a record, in the form that tools for their history take."""

import math
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any, Literal, NamedTuple, get_args

from steadyrt.records.build import Build
from steadyrt.records.figures import Estimate
from steadyrt.records.file_run import Setup
from steadyrt.records.options import Metric, spelled
from steadyrt.records.sampling import SampledBuild, Tail

Figure = Literal[
    "latency_ms", "p50_ms", "p99_ms", "compute_ms", "queries_per_s", "items_per_s", "ratio"
]
FIGURES: tuple[Figure, ...] = get_args(Figure)
Figures = Mapping[Figure, Estimate | None]
_TIMES: dict[str, Figure] = {
    "latency": "latency_ms",
    "median": "p50_ms",
    "p99": "p99_ms",
    "compute": "compute_ms",
}


class Result(NamedTuple):
    """One thing that a record measured. A view's `results` returns these."""

    model: str
    options: Mapping[str, Any]
    """What was asked for. They name the result, so what a search chose belongs in `verdict`."""
    build: Build | Setup | None
    figures: Figures
    """None means unknown."""
    verdict: str = ""
    baseline: str = ""
    """What `ratio` compares it with."""

    def known_figures(self) -> Iterator[tuple[Figure, Estimate]]:
        """Yield the finite figures, without any bound that is not finite."""
        for name in FIGURES:
            if (one := self.figures.get(name)) and math.isfinite(one.value):
                yield name, Estimate(one.value, _finite(one.low), _finite(one.high))

    @property
    def runtime(self) -> tuple[str, str, str]:
        """The library, its version and the device. Each is empty if it is not known."""
        build = self.build or Setup()
        if isinstance(build, Setup):
            return build.library or "", build.version or "", build.device or ""
        if build.is_program:
            return "", "", build.device.name if build.device else ""
        return build.library, build.library_version, build.device.name if build.device else "CPU"

    @property
    def settings(self) -> dict[str, Any]:
        """The options, with the inputs, lock and rate that the build shows, sorted by name."""
        values = dict(self.options)
        if isinstance(build := self.build, Build):
            sources = (one.source for one in build.inputs if one.values_sha256)
            workload = {
                "inputs": tuple(dict.fromkeys(sources)),
                "lock": build.lock,
                "rate": build.loop.rate_qps,
                "arrivals": build.loop.rate_qps and build.loop.arrivals,
            }
            values |= {name: value for name, value in workload.items() if value}
        return dict(sorted(values.items()))

    @property
    def flags(self) -> str:
        """The settings as flags, which do not change with steadyrt's wording."""
        return " ".join(map(lasting_path, spelled(self.settings)))


def lasting_path(text: str) -> str:
    """Drop the folders of an absolute path, which often differ from job to job."""
    if text.startswith(("/", "~")) or PureWindowsPath(text).is_absolute():
        return PurePosixPath(text.replace("\\", "/")).name
    return text.removeprefix("./")


def _finite(bound: float | None) -> float | None:
    return bound if bound is not None and math.isfinite(bound) else None


def time_figures(metric: Metric, time_ms: Estimate | None, tail: Tail | None = None) -> Figures:
    """Return a time under the name of its metric, and the p99 of latency if the tail has it."""
    figures: dict[Figure, Estimate | None] = {}
    if tail and tail.p99_ms and metric != "compute":
        figures["p99_ms"] = Estimate(tail.p99_ms)
    if metric != "throughput":
        figures[_TIMES[metric]] = time_ms
    elif time_ms and time_ms.value > 0:
        figures["queries_per_s"] = time_ms.inverse(1e3)
    return figures


def build_or_setup(sampled: SampledBuild) -> Build | Setup | None:
    """Return what was built, or else what the runs' files say of it."""
    return sampled.build or next((run.read.setup for run in sampled.runs if run.read), None)
