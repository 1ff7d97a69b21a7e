"""At which levels a model's outputs are bit-exact, and which layer differs first."""

from typing import Literal, get_args

from msgspec import Struct, field

from steadyrt.records.bench import Environment, Stop
from steadyrt.records.build import Build, Model
from steadyrt.records.diff import Change
from steadyrt.records.figures import Estimate
from steadyrt.records.machine import Place
from steadyrt.records.options import Options
from steadyrt.records.record import Record

LevelName = Literal[
    "call",
    "process",
    "concurrency",
    "threads",
    "batch_neighbours",
    "batch_position",
    "batch_size",
    "build",
    "machine",
]
LEVELS: tuple[LevelName, ...] = get_args(LevelName)
BATCH_LEVELS: tuple[LevelName, ...] = ("batch_neighbours", "batch_position", "batch_size")
NOT_ASKED = "not in --levels"
ANY_REQUEST = "*"
"""In an output's name, the place in a list that has an entry for each request."""
Size = Literal["rounding", "discrete", "unknown", "large"]


class Tolerance(Struct, frozen=True):
    """An element passes within `atol + rtol * |expected|`, or within `ulp`."""

    atol: float = 0.0
    rtol: float = 0.0
    ulp: int = 0


class Difference(Struct, frozen=True, kw_only=True):
    """How one output differs. Each figure is the worst over all trials."""

    output: str
    dtype: str
    share: float | None = None
    """The share of elements that differ. None if only a digest showed the difference."""
    max_ulp: int | None = None
    max_abs: float | None = None
    max_rel: float | None = None
    of_scale: float | None = None
    """`max_abs` over the output's largest magnitude. These four cover finite elements."""
    non_finite: int = 0
    """Elements that are NaN or infinite on one side, and something else on the other."""
    same_value: int = 0
    """Elements that are 0 against -0, or two NaNs."""
    top1_share: float | None = None
    """The share of rows, along the last axis, whose largest element is at another index."""
    shapes: list[str] = []
    """The two shapes, if they differ."""
    beyond_tolerance: int | None = None


class Origin(Struct, frozen=True):
    """A layer in which equal inputs gave different results."""

    layer: str
    """The likeliest of `nodes`."""
    operator: str
    nodes: list[str]
    """More than one if the tensors between them could not be captured."""


class Location(Struct, kw_only=True):
    outcome: Literal["found", "vanished", "unavailable"]
    reason: str | None = None
    method: str | None = None
    origins: list[Origin] = []
    inherit: list[str] = []
    """The nodes between an origin and the outputs."""
    looks: int = 0
    outputs_unchanged: bool | None = None
    """Whether the outputs stayed bit-exact during the captures. None if they always vary."""


class Level(Struct, kw_only=True):
    exact: bool | None = None
    """None where it was not tested, or showed no difference but has `uncompared` outputs."""
    first_layer: str | None = None
    applies: bool = True
    reason: str | None = None
    varied: str | None = None
    tries: int = 0
    differing_tries: int = 0
    rules_out: float | None = None
    """If it is exact: the 95% upper bound on the rate of mismatches."""
    follows: LevelName | None = None
    """Another level whose differences are large enough to explain those of this level."""
    size: Size | None = None
    differences: list[Difference] = []
    location: Location | None = None
    uncompared: dict[str, str] = {}
    """The outputs that its trials could not compare in full, each with the reason."""


class Levels(Struct, kw_only=True):
    call: Level
    process: Level
    concurrency: Level
    threads: Level = field(default_factory=lambda: Level(reason=NOT_ASKED))
    batch_neighbours: Level
    batch_position: Level
    batch_size: Level
    build: Level
    machine: Level

    def named(self) -> dict[LevelName, Level]:
        return {name: getattr(self, name) for name in LEVELS}

    def own_differences(self) -> dict[LevelName, Level]:
        """Return the levels whose differences no other level explains."""
        levels = self.named().items()
        return {name: level for name, level in levels if level.exact is False and not level.follows}


class Reference(Struct, kw_only=True):
    name: str
    exact: bool | None = None
    reason: str | None = None
    size: Size | None = None
    differences: list[Difference] = []
    is_named: bool = False
    """The user chose it."""
    paired: dict[str, str] = {}
    """The reference's name for each output that it names differently."""


class Hazard(Struct, frozen=True):
    """An operator of the model that is documented as not deterministic on its backend."""

    operator: str
    nodes: list[str]
    when: str
    source: str
    setting: str | None = None
    """The flags that make it deterministic."""
    advice: str | None = None
    """What to do if there are no such flags."""


class Remedy(Struct, kw_only=True):
    """The result of testing one of the backend's settings."""

    flags: str
    levels: dict[LevelName, bool | None] = {}
    """Whether each level that differed is exact with it. None: too few trials to tell."""
    tries: dict[LevelName, int] = {}
    time_ratio: Estimate | None = None
    """The latency with the setting, divided by that without. Measured only if it helped."""
    error: str | None = None

    @property
    def fixed(self) -> list[LevelName]:
        return [name for name, exact in self.levels.items() if exact]


class Elsewhere(Struct, kw_only=True):
    """This machine compared with a saved fingerprint."""

    source: str
    changed: dict[str, list[str | None]]
    """Each condition that differs: its value in the fingerprint, and then on this machine."""
    matching_outputs: list[str]
    sampled: bool
    """The sizes of the differences come from some of the elements."""
    same_tactics: bool | None = None
    changed_tactics: list[Change] = []
    unsteady_there: list[LevelName] = []
    its_options: str | None = None
    """The flags that would give this run the fingerprint's options."""


class DeviceLevels(Struct, kw_only=True):
    """One device of a fleet."""

    place: Place
    outputs: int | None
    """Devices with the same number gave bit-exact outputs. None if it had other inputs."""
    differing: list[LevelName]
    """The levels at which the outputs differ on this device alone."""
    environment: Environment


class Requirement(Struct, kw_only=True):
    levels: list[str]
    tolerance: Tolerance | None
    passed: bool | None
    """None where nothing required was seen to differ, but not all of it could be checked."""
    failed: list[str]
    """The levels that did not pass."""
    undecided: list[str] = []
    """Those of `failed` that could not be checked in full."""

    @property
    def differing(self) -> list[str]:
        """Those of `failed` that were seen to differ."""
        return [name for name in self.failed if name not in self.undecided]


class Determinism(Record, kw_only=True, tag="determinism"):
    model: Model
    levels: Levels
    precision: str
    """The narrowest type that the model may compute in, which decides what rounding can do."""
    samples: int
    outputs: list[str] = []
    """The outputs that were compared."""
    batch_axes: dict[str, int] = {}
    """The batch axis of each input."""
    batch_assumed: bool = False
    """Neither the model nor the user said that these axes are for separate requests."""
    unwritten: dict[str, int] = {}
    """For each output, the number of elements that a query did not write."""
    reference: Reference | None = None
    hazards: list[Hazard] | None = None
    """None where the model's operators are not known."""
    remedies: list[Remedy] = []
    changed_tactics: list[Change] = []
    """Between the first build and the one that differed most from it."""
    against: Elsewhere | None = None
    devices: list[DeviceLevels] = []
    gate: Requirement | None = None
    lock_command: list[str] = []
    """If builds may differ: the command that locks one."""
    stop: Stop
    build: Build
    options: Options
    environment: Environment
