"""Whether others are faster than the first of several sides."""

from typing import Literal

from msgspec import Struct

from steadyrt.records.bench import Environment, Stop
from steadyrt.records.figures import Estimate
from steadyrt.records.options import Options
from steadyrt.records.record import Record
from steadyrt.records.sampling import Metric, SampledBuild, Tail

Verdict = Literal["faster", "slower", "equivalent", "inconclusive"]
Design = Literal["interleaved", "alternating", "separate"]
Gap = Literal["failed-runs", "uncounted-files"]


class Side(Struct, kw_only=True):
    label: str
    """A, B, C and so on."""
    name: str
    live: bool
    """Measured by this comparison, and not read from files."""
    builds: list[SampledBuild]
    time_ms: Estimate | None = None
    tail: Tail | None = None
    options: Options | None = None
    own_options: list[str] = []
    """The names of those that were given to this side alone."""
    gaps: list[Gap] = []
    """What its files hold beside the runs that were counted."""


class Difference(Struct, frozen=True):
    """A way in which a side differs from A, though no flag of its own asks for that."""

    label: str
    name: str
    """As `--allow` takes it."""
    text: str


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
    comparable: bool = True
    """False where a difference stands in the way. The ratio then says nothing of the models."""


class Gate(Struct, frozen=True):
    limit: float
    passed: bool | None
    """None where it is undecided. A finding says why."""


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
    differences: list[Difference] = []
    allowed: list[str] = []
    sides: list[Side]
    stop: Stop | None = None
    environment: Environment | None = None
