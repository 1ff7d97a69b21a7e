"""The capability that `determinism` needs: to read a model's outputs and inner tensors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from steadyrt.backends.protocol import Capability
from steadyrt.formats.flow import Flow
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Hazard, LevelName

OnTensor = Callable[[str, NDArray[Any]], None]
"""Receives one tensor of a query, with its name in the flow. It must not keep the array."""

CALL_LEVELS: tuple[LevelName, ...] = ("call", "process", "concurrency")
# Narrowest first, each with the prefixes of its types' names.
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


class Setting(NamedTuple):
    """Options that may make these levels bit-exact."""

    options: dict[str, Any]
    levels: tuple[LevelName, ...]


class Survey(NamedTuple):
    """What a backend knows about a build's determinism before any outputs are compared."""

    precision: str
    hazards: list[Hazard] | None
    settings: list[Setting]
    lanes: Literal["streams", "threads"]
    method: str | None
    """How inner tensors are captured, in a few words. None if they cannot be."""
    captures_all: bool = False
    """Whether one capture gives every readable tensor, so that none has to be named."""
    flow: Flow | None = None
    """None if it is known only after running the model."""
    any_shape: bool = True
    """Whether the build accepts shapes that its samples did not have."""
    unread_outputs: tuple[str, ...] = ()
    tensor_digests: dict[str, str] | None = None
    """A digest of each tensor that a factory's model has outside its `state_dict`."""
    code_sha256: str | None = None
    """The digest of a factory's own source files."""
    layer_outputs: dict[str, str] | None = None
    """The tensors between the build's fused layers, each with the layer that writes it.

    Capturing any other tensor splits a layer, and the builder then tunes its parts again.
    """


class Probe(ABC):
    """A loaded model. Each lane is used by one thread, and may run while the others do."""

    exposed: Sequence[str] = ()
    """The inner tensors that were made additional outputs."""

    @abstractmethod
    def run(self, sample: Tensors, lane: int = 0, poison: int | None = None) -> Tensors:
        """Run one query. If possible, first set every byte of the outputs to `poison`."""

    def watch(
        self, sample: Tensors, on_tensor: OnTensor, poison: int | None
    ) -> tuple[Tensors, Flow | None]:
        """Run one query in lane 0, and report its inner tensors.

        Return the outputs, and the flow if the survey has none.
        """
        outputs = self.run(sample, 0, poison)
        for name in self.exposed:
            if name in outputs:
                on_tensor(name, outputs.pop(name))
        return outputs, None


class Probing(Capability):
    ACTION = "have its outputs compared"

    @abstractmethod
    def survey(self, sample: Tensors) -> Survey: ...

    @abstractmethod
    def probe(self, expose: list[str] | None = None) -> Probe:
        """Load the build. With `expose`, load a version that reports those inner tensors."""

    def threads(self) -> int | None:
        """Return the number of threads in use, if it can differ from the options."""
        return None
