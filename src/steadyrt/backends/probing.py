"""What `determinism` asks of a backend, beyond `protocol.Backend`."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from numpy.typing import NDArray

from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Hazard, LevelName
from steadyrt.records.flow import Flow

See = Callable[[str, NDArray[Any]], None]
"""Takes one tensor of a query by its name in the flow, and keeps none of its values."""

CALL_LEVELS: tuple[LevelName, ...] = ("call", "process", "concurrency")
# Narrowest first, each with the names that it has among types.
_PRECISIONS = {
    "quantised": ("quantised", "float8", "float4", "fp8", "fp4"),
    "bf16": ("bf16", "bfloat16"),
    "fp16": ("fp16", "float16"),
    "tf32": ("tf32",),
    "fp32": ("fp32", "float32"),
    "fp64": ("fp64", "float64"),
}


def narrowest_precision(dtypes: Iterable[str]) -> str:
    present = list(dtypes)
    named = (name for name, n in _PRECISIONS.items() if any(d.startswith(n) for d in present))
    return next(named, "fp32")


def show_exposed(outputs: Tensors, exposed: list[str], see: See) -> Tensors:
    """For a model whose tensors were made outputs. Returns its own outputs."""
    for name in exposed:
        if name in outputs:
            see(name, outputs.pop(name))
    return outputs


class Setting(NamedTuple):
    """Options that may make these levels exact."""

    options: dict[str, Any]
    levels: tuple[LevelName, ...]


class Survey(NamedTuple):
    precision: str
    hazards: list[Hazard] | None
    settings: list[Setting]
    lanes: Literal["streams", "threads"]
    method: str | None
    """How tensors within the model are seen, in a few words. None if they cannot be."""
    sees_all: bool = False
    """A look shows every tensor that it can, without being told which."""
    flow: Flow | None = None
    """Where it is known without running the model."""
    any_shape: bool = True
    """The build takes shapes that its samples did not have."""
    unread_outputs: tuple[str, ...] = ()
    held: dict[str, str] | None = None
    """A digest of each tensor that a factory's model holds beside its weights."""
    code_sha256: str | None = None
    """Of a factory's own files."""
    layer_outputs: dict[str, str] | None = None
    """The tensors between the build's fused layers, each with the layer that writes it.

    Looking at any other splits a layer, whose parts the builder then tunes anew.
    """


class Probe(Protocol):
    """A loaded model. Each lane is used by one thread, and may run while the others do."""

    def run(self, sample: Tensors, lane: int = 0, poison: int | None = None) -> Tensors:
        """One query. Every byte of the outputs' memory holds `poison` beforehand."""

    def watch(self, sample: Tensors, see: See, poison: int | None) -> tuple[Tensors, Flow | None]:
        """The same in lane 0. Gives the flow too, unless the survey did."""


@runtime_checkable
class CountsThreads(Protocol):
    """A backend whose model may run on another number of threads than its options say."""

    def threads(self) -> int: ...


class Probing(Protocol):
    def survey(self, sample: Tensors) -> Survey:
        """What is known of the model that `build` left."""

    def probe(self, expose: list[str] | None = None) -> Probe:
        """Loads that model, or with `expose` one that can be watched for those tensors."""
