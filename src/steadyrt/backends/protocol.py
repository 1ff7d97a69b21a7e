"""The base classes of a backend, and the types that it exchanges with the commands."""

import math
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, NamedTuple, TypeVar

from steadyrt import pickling
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.errors import InputError
from steadyrt.formats.model_file import ModelFile
from steadyrt.formats.tables.choice import Hints
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.records.build import Build, Loop
from steadyrt.records.columns import Queries, Tensors
from steadyrt.records.layers import Layer, Origin
from steadyrt.records.lock import Pins
from steadyrt.records.options import Options

# Files that a build may leave in the work folder for the caller.
ENGINE_FILE = "built.engine"
TIMING_CACHE_FILE = "timing.cache"
_SAMPLES_FILE, PROBE_FILE = "samples.pickle", "probe.pickle"
C = TypeVar("C", bound="Capability")


class BackendUnavailable(InputError):
    """A backend's library, driver or device is missing or does not work."""


class NotInstalled(BackendUnavailable):
    """A backend's library is not installed."""


class Unsupported(InputError):
    """A backend lacks an option or a capability."""


class BuildTask(NamedTuple):
    model: ModelFile
    options: Options
    folder: Path
    """Shared by a build and its runs, and removed after them."""
    trtexec_defaults: bool = False
    build_only: bool = False
    verbose: bool = False
    profiling: bool = False
    pinning: bool = False
    """Whether to record the builder's choices."""
    pins: Pins | None = None
    """The choices that the builder must make."""
    for_application: bool = False
    """Whether this is the caller's own process, and not a worker."""
    limit_s: float = math.inf
    """A program that builds has hung after this time."""
    reading: tuple[Hints, float] | None = None
    """How to read a program's times, and the most MiB to read. None if they are not needed."""
    kernel_cache: Path | None = None
    """A folder that several builds share. It is for compiled kernels, and never for choices."""
    is_reference: bool = False
    """Whether only the outputs are wanted, to check those of another build."""
    tuning: bool = False
    """Whether a tuning may start from this build, so that its choices must be open to change."""
    updating: bool = False
    """Whether `pins` may be for another model or library version."""
    graph_timing: bool = False
    """Whether Inductor times its kernels in CUDA graphs, and not with its own timer."""


def save_samples(task: BuildTask, samples: list[Tensors], file: str = _SAMPLES_FILE) -> None:
    (task.folder / file).write_bytes(pickling.dumps(samples))


def read_samples(task: BuildTask, file: str = _SAMPLES_FILE) -> list[Tensors]:
    samples: list[Tensors] = pickling.loads((task.folder / file).read_bytes())
    return samples


class TimedQueries(NamedTuple):
    queries: Queries
    origin_s: float
    """The reading of `time.perf_counter`, which all processes share, at `start_ms` 0."""


class LayerTimes(NamedTuple):
    queries: list[dict[str, float]]
    """For each query, the milliseconds of each layer, in running order."""
    nodes: dict[str, list[str]]
    """For each layer, the nodes of the original model that it computes."""
    averaged: int | None = None
    """If the profiler gives only means: of how many queries. `queries` then has just the means."""
    origins: dict[str, list[Origin]] = {}  # noqa: RUF012
    """For each layer, its nodes' modules and operators. An ONNX model gives them by itself."""


class Runner(ABC):
    """A loaded model with its samples, ready to be timed."""

    @abstractmethod
    def query(self, sample: int = 0) -> None:
        """Run one query to its end."""

    @abstractmethod
    def measure(self, config: LoopConfig) -> TimedQueries:
        """Time consecutive queries, cycling through the samples from `config.first_sample`."""

    @abstractmethod
    def outputs(self) -> Tensors:
        """Return the results of the last `query`."""

    def kernels(self) -> list[Layer] | None:
        """Return the kernels that this process runs, if they can differ from the build's."""
        return None

    def in_loop(self, loop: Loop) -> "Runner":
        """Return a runner for the same loaded model with other GPU loop settings."""
        raise Unsupported("This build does not run in the GPU loop.")


class BaseBackend(ABC):
    """A runtime that builds and times models. Each process makes its own instance."""

    OPTIONS: ClassVar[frozenset[str]]
    """The fields of `Options` that it supports, besides backend, python, shapes, batch and seed."""
    MODEL_KINDS: ClassVar[frozenset[str]] = frozenset({"onnx"})

    def __init__(self, name: str, task: BuildTask) -> None:
        """A subclass also imports its library, or raises `BackendUnavailable`."""
        self.name, self.task = name, task

    def inputs(self, declared: list[TensorSpec] | None) -> list[TensorSpec]:
        """Return the inputs to feed, given those that an ONNX file declares."""
        return declared or []

    @abstractmethod
    def build(self, samples: list[Tensors]) -> Build:
        """Do once the work that all runs share, and check that a query runs."""

    @abstractmethod
    def load(self, samples: list[Tensors], loop: Loop) -> Runner:
        """Load the result of `build`, usually in another process."""


class Capability(BaseBackend):
    """Something that not every backend can do. A backend declares it by inheriting from it."""

    ACTION: ClassVar[str]
    """Completes the sentence "The backend cannot ..."."""

    @classmethod
    def require(cls: type[C], backend: BaseBackend, error: type[InputError] = Unsupported) -> C:
        """Return the backend as this capability, or raise `error` if it does not have it."""
        if not isinstance(backend, cls):
            raise error(f"The {backend.name} backend cannot {cls.ACTION}.")
        return backend


class LayerTiming(Capability):
    ACTION = "time layers"

    @abstractmethod
    def profile(self, sample: Tensors, config: LoopConfig) -> LayerTimes:
        """Load the result of `build`, and run queries under the runtime's profiler."""
