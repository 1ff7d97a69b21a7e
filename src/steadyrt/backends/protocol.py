"""What experiments ask of a backend."""

import pickle
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.errors import InputError
from steadyrt.formats.model_file import ModelFile
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.records.build import Build, Loop
from steadyrt.records.columns import Queries, Tensors
from steadyrt.records.layers import Layer
from steadyrt.records.lock import Pins
from steadyrt.records.options import Options

# What a build may leave in the work folder for the caller.
ENGINE_FILE = "built.engine"
TIMING_CACHE_FILE = "timing.cache"
_SAMPLES_FILE = "samples.pickle"


class Unusable(InputError):
    """A backend's library, driver or device is not there."""


class NotInstalled(Unusable):
    """A backend's library is not installed."""


class Task(NamedTuple):
    model: ModelFile
    options: Options
    folder: Path
    """Shared by a build and its runs, and removed after them."""
    trtexec_defaults: bool = False
    build_only: bool = False
    verbose: bool = False
    profiling: bool = False
    pinning: bool = False
    """The builder's choices are wanted afterwards."""
    pins: Pins | None = None
    """Those that it is to make."""
    for_application: bool = False
    """This is the caller's own process."""


def save_samples(task: Task, samples: list[Tensors]) -> None:
    (task.folder / _SAMPLES_FILE).write_bytes(pickle.dumps(samples))


def read_samples(task: Task) -> list[Tensors]:
    """Those of the build."""
    samples: list[Tensors] = pickle.loads((task.folder / _SAMPLES_FILE).read_bytes())
    return samples


class Timed(NamedTuple):
    queries: Queries
    origin_s: float
    """The reading of `time.perf_counter`, which all processes share, at `start_ms` 0."""


class LayerTimes(NamedTuple):
    queries: list[dict[str, float]]
    """For each query, the milliseconds of each layer, in running order."""
    nodes: dict[str, list[str]]
    """For each layer, the model's own nodes."""


class Runner(Protocol):
    def query(self, sample: int = 0) -> None:
        """Runs one query to its end."""

    def measure(self, pace: LoopConfig) -> Timed:
        """Runs queries without a break, cycling through the samples from `pace.first_sample`."""

    def outputs(self) -> Tensors:
        """The results of the last `query`."""

    def kernels(self) -> list[Layer] | None:
        """What this process runs, where that can differ from what the build recorded."""


class GpuLoopRunner(Runner, Protocol):
    """What a build whose loop has a `cuda_graph` setting loads."""

    def in_loop(self, loop: Loop) -> Runner:
        """The same loaded model, driven another way."""


class Backend(Protocol):
    OPTIONS: ClassVar[frozenset[str]]
    """The fields of `Options` that it honours, beyond backend, shapes and seed."""
    MODEL_KINDS: ClassVar[frozenset[str]]

    def __init__(self, name: str, task: Task) -> None:
        """Imports the library, or raises `Unusable`."""

    def inputs(self, declared: list[TensorSpec] | None) -> list[TensorSpec]:
        """The inputs to feed, given those that an ONNX file declares."""

    def build(self, samples: list[Tensors]) -> Build:
        """Does once what all runs share, and proves that a query runs."""

    def load(self, samples: list[Tensors], loop: Loop) -> Runner:
        """Loads, in another process, what `build` left."""

    def profile(self, sample: Tensors, pace: LoopConfig) -> LayerTimes:
        """Likewise, and runs queries under the runtime's profiler."""
