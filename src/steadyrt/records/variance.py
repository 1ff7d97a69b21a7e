"""How much of a model's variation is the build's, the process's and the query's."""

from typing import Literal

from msgspec import Struct

from steadyrt.records.bench import Environment, Stop
from steadyrt.records.diff import Kind
from steadyrt.records.figures import Estimate
from steadyrt.records.fleet import Place
from steadyrt.records.options import Metric, Options
from steadyrt.records.record import Record
from steadyrt.records.sampling import SampledBuild, Tail


class Components(Struct, kw_only=True):
    """Standard deviations in percent of the mean. None is what the design cannot show."""

    build: Estimate | None
    """With one run a build it holds the process's part too, so its interval starts at 0."""
    process: Estimate | None
    query: Estimate | None
    build_and_process: Estimate | None
    """Of one run of a new build."""
    machine: Estimate | None = None
    """Between devices of one kind."""


class VaryingLayer(Struct, kw_only=True):
    layer: str
    kinds: list[Kind]
    variants: list[int]
    """Those in which it is not as in variant 1."""
    delta_ms: float | None = None
    """Its profiled time in the slowest variant less that in the fastest; see `variant_gap_ms`."""


class Plan(Struct, kw_only=True):
    """The cheapest experiment that gives the mean of the usual builds to a precision."""

    precision: float
    builds: int
    runs: int
    """Of each build."""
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
    """Of all builds' queries, where they ran on one device."""
    components: Components
    usual_components: Components | None = None
    """Without the odd builds, if there are any."""
    drift: float | None = None
    """How far one device's speed moved during the runs, as a share, if that is beyond chance.
    The components are without it."""
    slow_change_percent: float | None = None
    """The sd, within runs, of changes of speed that are slow enough to pass for the process."""
    variants: int | None = None
    """They are numbered from 1, the fastest, and one kind of device after another."""
    variants_told_by: list[Literal["tactics", "outputs"]] = []
    outputs_printed: bool = False
    """The outputs are trtexec's, at six digits. Those can show that bits differ, never that they
    agree."""
    variant_gap_ms: float | None = None
    """The slowest variant's time less the fastest's. None unless shown to be more than noise, and
    then no layer has a `delta_ms`."""
    layers: int | None = None
    varying_layers: list[VaryingLayer] = []
    next_build_ms: Estimate | None = None
    """Where a further build that is not odd will measure."""
    odd_share: Estimate | None = None
    resolution_percent: float | None = None
    """What two builds that are not odd, run once each, differ by up to 95% of the time."""
    plan: Plan | None = None
    builds: list[SampledBuild]
    devices: list[DeviceVariance] = []
    stop: Stop | None = None
    options: Options | None = None
    environment: Environment | None = None
