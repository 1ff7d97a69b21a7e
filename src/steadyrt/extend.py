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
    """The arguments of a build and its runs."""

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
    """A backend's description of its build."""

    library: str
    version: str
    tunes: bool
    """Whether the builder times kernels, so that another build can have other kernels."""
    device: str | None = None
    """The accelerator's name. None for the CPU."""
    precision: Literal["tf32", "fp16", "bf16", "quantised"] | None = None
    """A precision that it may compute in, besides the model's own types."""


class Backend(ABC):
    """A runtime for ONNX models. Each process makes its own instance, with no arguments."""

    OPTIONS: ClassVar[Collection[str]] = ()
    """The keywords of `steadyrt.bench` that it supports, such as `threads`. Others are refused."""

    @abstractmethod
    def build(self, task: Task) -> Built:
        """Do once the work that all runs share, and save the result in `task.folder`."""

    @abstractmethod
    def load(self, task: Task) -> Callable[[_Arrays], _Arrays]:
        """Load the result of `build`, and return a function that runs one whole query."""
