"""How two builds differ."""

from typing import Literal

from msgspec import Struct

from steadyrt.records.record import Record
from steadyrt.records.size import Size

Kind = Literal[
    "tactic",
    "precision",
    "format",
    "shape",
    "fusion",
    "reformat",
    "added",
    "removed",
    "slower",
    "faster",
]


class Choice(Struct, kw_only=True):
    """How one build computes a part of the model: in one layer, or in several."""

    layers: list[str]
    type: str | None = None
    tactic: str | None = None
    kernel: str | None = None
    precision: str | None = None
    tensors: str | None = None
    average_ms: float | None = None
    """From a profile."""
    median_ms: float | None = None
    """From a profile of ONNX Runtime, whose `delta_ms` and `profile_ms` are of medians."""
    builder_ms: float | None = None
    """The builder's own timing."""
    runner_up: float | None = None
    """How much slower the next best tactic timed in this build, as a share."""
    rival: float | None = None
    """How much slower the other build's tactic timed in this build."""


class Change(Struct, kw_only=True):
    layer: str
    kinds: list[Kind]
    a: Choice | None
    b: Choice | None
    delta_ms: float | None = None
    """B's profiled time minus A's. None where that is not shown to be more than noise."""


class Side(Struct, kw_only=True):
    source: str
    layers: int
    reformats: int
    precisions: dict[str, int] | None
    version: str | None
    device: str | None
    engine_bytes: int | None
    profile_ms: float | None
    engine_size: Size | None = None
    """The bounds of `engine_bytes`, which a log rounds."""


class NodeTimes(Struct, kw_only=True):
    """How the nodes of two ONNX Runtime profiles were compared."""

    factor: float | None
    """The smallest change that counts as slower or faster. None if there are too few queries."""
    typical_ratio: float | None
    """The median of the nodes' ratios of B to A, weighted by time."""
    moved_together: list[Change]
    """Where that ratio is far from 1, the nodes that changed like the rest, largest first."""


class Diff(Record, kw_only=True, tag="diff"):
    identical: bool | None
    """None where the files cannot tell."""
    a: Side
    b: Side
    changed: list[Change]
    unchanged: int
    unknown: int
    """The number of layers that cannot be compared from these files."""
    also_compared: list[Literal["precisions", "formats"]] = []
    """What could be compared in addition to the layers and their tactics."""
    ranked_by: Literal["profile", "builder"] | None = None
    near_ties: list[Change] = []
    """Layers with the same tactic in both builds, whose runner-up was close."""
    nodes: NodeTimes | None = None
