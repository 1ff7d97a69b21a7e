"""Whether others are faster than the first of several sides."""

from typing import Literal

from msgspec import Struct

from steadyrt.records.bench import Environment, Stop
from steadyrt.records.figures import Estimate
from steadyrt.records.options import Options
from steadyrt.records.record import Record
from steadyrt.records.sampling import Metric, SampledBuild

Verdict = Literal["faster", "slower", "equivalent", "inconclusive"]
Design = Literal["interleaved", "alternating", "separate"]


class Side(Struct, kw_only=True):
    label: str
    """A, B, C and so on."""
    name: str
    live: bool
    """Measured by this comparison, and not read from files."""
    builds: list[SampledBuild]
    time_ms: Estimate | None = None
    options: Options | None = None


class Contrast(Struct, kw_only=True):
    """One side against A."""

    label: str
    ratio: Estimate
    """Its time over A's."""
    verdict: Verdict
    paired: bool
    unit: Literal["build", "run"]
    units: tuple[int, int]
    """How many independent ones A has, and this side."""


class Gate(Struct, frozen=True):
    limit: float
    passed: bool | None
    """None where a slowdown beyond the limit was neither shown nor ruled out."""


class Comparison(Record, kw_only=True, tag="compare"):
    ratio: Estimate
    verdict: Verdict
    """These two are B's."""
    contrasts: list[Contrast]
    confidence: float
    """Of each interval, so that all hold together 95% of the time."""
    margin: float
    metric: Metric
    design: Design
    gate: Gate | None = None
    sides: list[Side]
    stop: Stop | None = None
    environment: Environment | None = None
