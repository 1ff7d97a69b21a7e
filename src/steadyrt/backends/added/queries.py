"""Timing and comparing the queries of an added backend, which may reuse its arrays."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from steadyrt.backends.host_loop import time_calls
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.probing import See, show_exposed
from steadyrt.backends.protocol import Timed
from steadyrt.errors import RunError
from steadyrt.records.columns import Tensors

Query = Callable[[Tensors], Tensors]


def checked_query(backend: str, query: Query, sample: Tensors) -> Tensors:
    inputs = {name: array.copy() for name, array in sample.items()}
    outputs = query(inputs)
    # Another library's tensor may be lazy, and then its work would not be timed.
    if not isinstance(outputs, Mapping) or not all(
        isinstance(name, str) and isinstance(values, np.ndarray | np.generic)
        for name, values in outputs.items()
    ):
        raise RunError(f"The {backend} backend's query must return a dict of NumPy arrays by name.")
    for name, array in sample.items():
        if name not in inputs or inputs[name].tobytes() != array.tobytes():
            raise RunError(
                f"The {backend} backend's query changed its input {name!r}, which later queries "
                "use again. It must work on a copy."
            )
    return _copied(outputs)


def _copied(outputs: Tensors) -> Tensors:
    return {name: np.array(values, order="C") for name, values in outputs.items()}


class AddedRunner:
    def __init__(self, query: Query, samples: list[Tensors], *, on_cpu: bool) -> None:
        self._calls, self._on_cpu = [partial(query, sample) for sample in samples], on_cpu
        self._results: Tensors = {}

    def query(self, sample: int = 0) -> None:
        self._results = self._calls[sample]()

    def measure(self, pace: LoopConfig) -> Timed:
        return time_calls(self._calls, pace, is_compute=self._on_cpu)

    def outputs(self) -> Tensors:
        return _copied(self._results)

    def kernels(self) -> None:
        """An added backend does not say which kernels it chose."""


class AddedProbe:
    """Each lane loads the model for itself, so a query need not be safe among threads."""

    def __init__(self, backend: str, load: Callable[[], Query], exposed: list[str]) -> None:
        self._backend, self._load, self._exposed = backend, load, exposed
        self._lanes: dict[int, Query] = {}

    def run(self, sample: Tensors, lane: int = 0, poison: int | None = None) -> Tensors:
        """The backend allocates its own outputs, so they cannot be poisoned."""
        if lane not in self._lanes:
            self._lanes[lane] = self._load()
        return checked_query(self._backend, self._lanes[lane], sample)

    def watch(self, sample: Tensors, see: See, poison: int | None) -> tuple[Tensors, None]:
        return show_exposed(self.run(sample), self._exposed, see), None
