"""The result of comparing sides with the first one, the baseline."""

from typing import Literal

from msgspec import Struct

from steadyrt.records.accuracy import Accuracy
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


class OutputCheck(Struct, kw_only=True):
    """How a side and the reference were given the same inputs, and how far apart they came out."""

    samples: int
    inputs_of: str | None = None
    """The side whose samples both were given. None for programs, which have their own."""
    is_generated: bool = False
    """The values are random, or the model's example."""
    is_cut: bool = False
    """One of the two took the samples in batches of another size."""
    precision: str | None = None
    """The narrower of the two precisions, by which rounding is judged."""
    paired_inputs: dict[str, str] = {}
    paired_outputs: dict[str, str] = {}
    """These two give the reference's name for each tensor that the side names otherwise."""
    unpaired: list[str] = []
    """The outputs that only one of the two has."""
    errors: dict[str, float] = {}
    """For each output, the norm of the difference over the larger of the two norms. For integers,
    the share of the elements that differ."""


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
    items_per_s: Estimate | None = None
    """Its throughput times its batch size. Set if the sides' batches differ."""
    accuracy: Accuracy | None = None
    """None if no check was tried. Its `passed` is None also if no limit was given."""
    outputs: OutputCheck | None = None
    """None if its outputs were not compared."""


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
    items_ratio: Estimate | None = None
    """Its items per second divided by A's. Set if the sides' batches differ."""
    items_verdict: Verdict | None = None
    """The verdict on the time per item, so `faster` serves more."""


class Ranking(Struct, kw_only=True):
    """The best side, among those that were measured alike and whose outputs are acceptable."""

    best: str
    """The label of the side with the best estimate."""
    shown: bool
    """Whether each of `others` is slower beyond doubt."""
    by_items: bool
    """Whether the times are per item, and not those of the metric."""
    others: list[Contrast]
    """Each of the other sides against the best one, and not against A. The next best is first."""


class Gate(Struct, frozen=True):
    limit: float | None
    """That of --fail-if-slower. None if only the accuracy is limited."""
    passed: bool | None
    """None where it is undecided. A finding says why."""
    accuracy_limits: str = ""
    """As their flags."""

    @property
    def rules_out_slowdown(self) -> bool:
        return self.limit is not None and bool(self.passed)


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
    ranking: Ranking | None = None
    """Set if there are three sides or more, and one can be recommended."""
    differences: list[Difference] = []
    allowed: list[str] = []
    sides: list[Side]
    stop: Stop | None = None
    environment: Environment | None = None
