"""The result of comparing sides with the first one, the baseline."""

from typing import Literal

from msgspec import Struct

from steadyrt.records.bench import Environment, Stop
from steadyrt.records.figures import Estimate
from steadyrt.records.options import Metric, Options
from steadyrt.records.record import Record
from steadyrt.records.sampling import SampledBuild, Tail

Verdict = Literal["faster", "slower", "equivalent", "inconclusive"]
Design = Literal["interleaved", "alternating", "separate"]
Order = Literal["together", "alternate", "consecutive", "unknown"]
"""The order of two sides' runs. `together` means in the rounds of a comparison; the others come
from the dates in their files."""
Scope = Literal["models", "builds", "runs"]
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
    """The names of the options that were given only to this side."""
    gaps: list[Gap] = []
    """What its files contain in addition to the runs that were counted."""


class Difference(Struct, frozen=True):
    """A way in which a side differs from A, though no flag of its own asks for that."""

    label: str
    name: str
    """As `--allow` takes it."""
    text: str


class Allowance(Struct, kw_only=True):
    """What an interval includes in addition to the noise of the runs. The figures are shares."""

    drift: float = 0.0
    """How much the machine's speed may have changed between the sides."""
    single_builds: list[str] = []
    """The sides that have only one build to represent their model."""
    build_sd: float = 0.0
    build_sd_source: Literal["measured", "given", "assumed"] | None = None
    build_sd_freedom: int | None = None


class Spikes(Struct, frozen=True):
    rates: tuple[float, float]
    """The share of queries over twice their run's median, in A and in this side."""
    differ: bool
    """Whether the rates differ beyond chance."""


class HeavyTail(Struct, frozen=True):
    median_ratio: Estimate
    median_verdict: Verdict
    spikes: Spikes | None


class Contrast(Struct, kw_only=True):
    """One side against A."""

    label: str
    ratio: Estimate
    """Its time divided by A's. The interval includes `allowance`."""
    verdict: Verdict
    paired: bool
    unit: Literal["build", "run"]
    units: tuple[int, int]
    """The number of independent builds or runs in A, and in this side."""
    comparable: bool = True
    """False if the sides were measured differently. The ratio is then not about the models."""
    order: Order | None = None
    scope: Scope | None = None
    """What `verdict` is about: the models, only these builds, or only these runs."""
    model_verdict: Verdict | None = None
    """The verdict with every allowance that a claim about the models needs."""
    measured: Estimate | None = None
    """The ratio with no allowance. It and the three fields above are None in release 0.1.0."""
    allowance: Allowance | None = None
    heavy_tail: HeavyTail | None = None
    """Set if the verdict is inconclusive and rare long queries make the means noisy."""


class Gate(Struct, frozen=True):
    limit: float
    passed: bool | None
    """None where it is undecided. A finding says why."""


class Comparison(Record, kw_only=True, tag="compare"):
    ratio: Estimate
    verdict: Verdict
    scope: Scope | None = None
    model_verdict: Verdict | None = None
    """This and the three fields above are copied from B's contrast."""
    contrasts: list[Contrast]
    confidence: float
    """The level of each interval. All intervals are correct together 95% of the time."""
    margin: float
    metric: Metric
    design: Design
    gate: Gate | None = None
    differences: list[Difference] = []
    allowed: list[str] = []
    sides: list[Side]
    stop: Stop | None = None
    environment: Environment | None = None
