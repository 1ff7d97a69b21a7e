"""An engine's layers: how each is computed, and how long it takes."""

from collections.abc import Sequence
from statistics import fmean, median
from typing import Literal, NamedTuple

from msgspec import Struct

from steadyrt.records.figures import Estimate
from steadyrt.records.size import Size

Form = Literal["inspector", "log", "replay", "profile", "engine", "kernels"]
ONNXRUNTIME_PROFILER = "ONNX Runtime's profiler"


class Tensor(Struct, frozen=True):
    dtype: str | None
    layout: str | None = None
    """As the file spells it, so it can be compared only between files of one form."""
    shape: str | None = None


class Layer(Struct, kw_only=True):
    name: str
    type: str | None = None
    tactic: str | None = None
    """As 0x and 16 digits, however the file writes it."""
    kernel: str | None = None
    hidden: bool = False
    """TensorRT's compiler chose its kernels, and the file does not say which."""
    inner_kernels: list[str] = []
    """For a hidden layer, the kernels that the builder selected, or else timed fastest."""
    launches: list[str] = []
    """For a hidden layer, the kernels that a query was seen to launch."""
    precision: str | None = None
    inputs: list[Tensor] = []
    outputs: list[Tensor] = []
    nodes: list[str] = []
    """The model's own nodes, where the file names them."""
    average_ms: float | None = None
    candidates_ms: dict[str, float] = {}
    """The builder's time for each tactic that it tried in this layer's format, fastest first."""

    @property
    def has_unknown_kernels(self) -> bool:
        return self.hidden and not self.launches


class Layers(Struct, kw_only=True):
    source: str
    form: Form
    layers: list[Layer]
    complete: bool = True
    version: str | None = None
    device: str | None = None
    engine_bytes: int | None = None
    engine_size: Size | None = None
    """Its bounds, where it comes from a log."""
    identity: str | None = None
    """A digest that only files of the very same build share."""

    @property
    def detailed(self) -> bool:
        return any(layer.type or layer.tactic or layer.kernel for layer in self.layers)


class Origin(NamedTuple):
    """A node of the model."""

    module: str
    """Its path, such as encoder.layer.0. Empty if it is in no module, or that is not known."""
    operator: str


class LayerTime(Struct, frozen=True):
    name: str
    average_ms: float
    total_ms: float | None = None
    median_ms: float | None = None
    percent: float | None = None
    low_ms: float | None = None
    high_ms: float | None = None
    """The 95% interval of the average, over processes."""
    nodes: tuple[str, ...] = ()
    """The model's own nodes that it computes."""
    p10_ms: float | None = None
    """The 10th percentile of its time per query."""

    @classmethod
    def of(cls, name: str, times_ms: Sequence[float]) -> "LayerTime":
        """Summarise its time in each query of one process."""
        p10_ms = sorted(times_ms)[len(times_ms) // 10]
        return cls(name, fmean(times_ms), sum(times_ms), median(times_ms), p10_ms=p10_ms)


class Profile(Struct, kw_only=True):
    source: str
    iterations: int | None
    layers: list[LayerTime]
    complete: bool = True
    tool: str | None = None
    """The program that wrote the file, where it is known and is not trtexec or steadyrt."""
    kind: Literal["layer", "kernel", "node"] = "layer"
    """What `layers` lists. A kernel's time is that of all its launches in the whole trace."""
    column: str | None = None
    unit: str | None = None
    rows_left_out: dict[str, int] = {}
    """These three say how a table was read, as they do for a run."""
    shapes: dict[str, str] = {}
    layers_ms: Estimate | None = None
    """The sum of the layers."""
    plain_ms: Estimate | None = None
    """A query's compute time with no profiler attached."""
    overhead: Estimate | None = None
    """`layers_ms` divided by `plain_ms`."""
    modules: list[LayerTime] = []
    operators: list[LayerTime] = []
    """The sums of the layers by module, and by operator. Each layer is in one sum of each."""
