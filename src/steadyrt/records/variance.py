"""How much of the variation in time comes from the build, the process and the query."""

from typing import Literal

from msgspec import Struct

from steadyrt.records.bench import Environment, Stop
from steadyrt.records.diff import Kind
from steadyrt.records.figures import Estimate
from steadyrt.records.machine import Place
from steadyrt.records.options import Metric, Options
from steadyrt.records.record import Record
from steadyrt.records.sampling import SampledBuild, Tail


class Components(Struct, kw_only=True):
    """Standard deviations in percent of the mean. None where the runs cannot show it."""

    build: Estimate | None
    """With one run per build it includes the process's part, so its interval starts at 0."""
    process: Estimate | None
    query: Estimate | None
    build_and_process: Estimate | None
    """Both together: the variation of one run of a new build."""
    machine: Estimate | None = None
    """Between devices of one kind."""


class VaryingLayer(Struct, kw_only=True):
    layer: str
    kinds: list[Kind]
    variants: list[int]
    """The variants in which it differs from variant 1."""
    delta_ms: float | None = None
    """Its time in the slowest variant minus that in the fastest; see `variant_gap_ms`."""


class Plan(Struct, kw_only=True):
    """The cheapest experiment that gives the mean, without outlier builds, to a precision."""

    precision: float
    builds: int
    runs: int
    """The number of runs of each build."""
    time_s: float | None


class DeviceVariance(Struct, kw_only=True):
    """What one device's builds show on their own."""

    place: Place
    mean_ms: Estimate
    components: Components
    environment: Environment | None = None


class Variance(Record, kw_only=True, tag="variance"):
    source: str
    metric: Metric
    mean_ms: Estimate | None
    """None where the devices are of several kinds."""
    tail: Tail | None = None
    """Over the queries of all builds, if they ran on one device."""
    components: Components
    usual_components: Components | None = None
    """The components without the outlier builds, if there are any."""
    drift: float | None = None
    """How far one device's speed moved during the runs, as a share, if that is beyond chance.
    The components are without it."""
    slow_change_percent: float | None = None
    """The sd, within runs, of changes of speed so slow that they look like process variation."""
    variants: int | None = None
    """They are numbered from 1, the fastest, and one kind of device after another."""
    variants_told_by: list[Literal["tactics", "outputs"]] = []
    outputs_printed: bool = False
    """The outputs are trtexec's, at six digits. Those can show that bits differ, never that they
    agree."""
    variant_gap_ms: float | None = None
    """The slowest variant's time minus the fastest's. None unless it is more than noise, and
    then no layer has a `delta_ms`."""
    layers: int | None = None
    varying_layers: list[VaryingLayer] = []
    next_build_ms: Estimate | None = None
    """The prediction interval for the time of one more build that is no outlier."""
    odd_share: Estimate | None = None
    resolution_percent: float | None = None
    """Two builds that are no outliers, run once each, differ by less than this 95% of the time."""
    plan: Plan | None = None
    builds: list[SampledBuild]
    devices: list[DeviceVariance] = []
    stop: Stop | None = None
    options: Options | None = None
    environment: Environment | None = None
