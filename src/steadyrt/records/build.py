"""What was built, from which model and inputs, and how its queries are submitted."""

from typing import Literal

from msgspec import Struct

from steadyrt.records.finding import Finding
from steadyrt.records.layers import Layer


class Model(Struct, frozen=True):
    name: str
    kind: Literal["onnx", "engine", "pt2", "factory", "callable", "program"]
    sha256: str | None = None
    size_bytes: int | None = None
    external_data_sha256: dict[str, str] = {}


class Input(Struct, frozen=True):
    name: str
    dtype: str
    shapes: list[list[int]]
    """The distinct shapes among the samples."""
    samples: int
    source: str
    filled_axes: list[int] = []
    """Dynamic axes that nothing gave a size for. They were set to 1."""
    batch_axis: int | None = None
    """The one among `filled_axes` that is the batch."""
    guessed_values: bool = False
    """Its values are random although they set the amount of work. Only a lock allows that."""
    shape_of_sample: list[int] = []
    """If there are several `shapes`: for each sample, the index of its shape."""
    values_sha256: str | None = None
    """The start of a digest of all its samples, if the user gave them in files or arrays."""

    @property
    def guessed_axes(self) -> list[int]:
        return [axis for axis in self.filled_axes if axis != self.batch_axis]


class Device(Struct, frozen=True):
    name: str
    uuid: str | None = None
    compute_capability: str | None = None
    cuda_driver: str | None = None


class Loop(Struct, frozen=True):
    """How queries are submitted. The fields that only a GPU loop has are None in any other."""

    regime: Literal["one-at-a-time", "pipelined"] = "one-at-a-time"
    streams: int = 1
    cuda_graph: bool | None = None
    spin_wait: bool | None = None
    transfers: bool | None = None
    idle_ms: float = 0.0
    """A pause after each query."""
    rate_qps: float | None = None
    arrivals: Literal["fixed", "poisson"] | None = None


Clock = Literal["host", "cuda-events", "program"]


class Build(Struct, kw_only=True):
    backend: str
    library: str
    library_version: str
    provider: str | None = None
    mode: str | None = None
    """How the library is run, such as "eager" or "trtexec"."""
    tunes_at_build: bool = False
    """The builder times kernels, so a rebuild can have other tactics."""
    tunes_at_load: bool = False
    """Each process times kernels again, so every run is a build of its own."""
    lock: str | None = None
    """The lock that it was made from, and verified against."""
    device: Device | None = None
    """None for the CPU, and for a program that was not seen to use a GPU."""
    loop: Loop = Loop()
    clocks: dict[str, Clock] = {}
    """The clock that measures each metric. Metrics that are absent are not measured."""
    inputs: list[Input] = []
    batch: float | None = None
    """The mean number of items in a query. None if the inputs show no batch."""
    build_s: float | None = None
    compile_s: float | None = None
    """Kernel compilation on first load. Runs reuse the result, so their load time omits it."""
    engine_bytes: int | None = None
    engine_sha256: str | None = None
    weights_sha256: str | None = None
    memory_bytes: int | None = None
    """The GPU memory that a query needs, in addition to the weights and inputs."""
    precisions: dict[str, int] | None = None
    """How many layers compute in each floating or quantised type."""
    tf32: bool | None = None
    """Whether FP32 layers were allowed to multiply in TF32."""
    layer_info: str | None = None
    """The engine inspector's JSON, verbatim."""
    region_kernels: dict[str, list[str]] = {}
    """The kernel launches of each layer whose inside the inspector does not show."""
    layers: list[Layer] | None = None
    """Where there is no inspector: the kernels that a query ran, or the layers in a log."""
    trtexec_flags: list[str] = []
    """The builder flags that trtexec was given, without those that name a file."""
    rounded_outputs: list[str] = []
    """The outputs of which only six digits can be read. That is too few to show their bits."""
    log: list[tuple[str, str]] = []
    """The library's messages, each with trtexec's letter for its severity."""
    findings: list[Finding] = []

    @property
    def is_program(self) -> bool:
        """Whether it is the user's own program, whose device, loop and inputs are unknown."""
        return self.backend == "cmd"
