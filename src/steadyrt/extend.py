"""The public interface for adding a backend, under the entry point group `steadyrt.backends`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from numpy.typing import NDArray

__all__ = ["Backend", "Built", "Task"]

_Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True, kw_only=True)
class Task:
    """What a build and its runs are given."""

    model: Path
    """An ONNX file, to be read only."""
    folder: Path
    """Empty when the build starts, and kept until its last run ends."""
    samples: Sequence[_Arrays]
    """Inputs by name. Every query has the types and shapes of one of these."""
    options: Mapping[str, Any]
    """Those of the backend's `OPTIONS` that the user gave."""


@dataclass(frozen=True, kw_only=True)
class Built:
    """What a backend says of its build."""

    library: str
    version: str
    tunes: bool
    """The builder times kernels, so another build can be another program."""
    device: str | None = None
    """The accelerator's name. None for the CPU."""
    precision: Literal["tf32", "fp16", "bf16", "quantised"] | None = None
    """What it may compute in, beyond the model's own types."""


class Backend(ABC):
    """A runtime for ONNX models. It is made anew in each process, with no arguments."""

    OPTIONS: ClassVar[Collection[str]] = ()
    """The keywords of `steadyrt.bench` that it honours, such as `threads`. Others are refused."""

    @abstractmethod
    def build(self, task: Task) -> Built:
        """Does once what all runs share, and leaves it in `task.folder`."""

    @abstractmethod
    def load(self, task: Task) -> Callable[[_Arrays], _Arrays]:
        """Loads what `build` left. Each call of the result is one query, timed as a whole."""
