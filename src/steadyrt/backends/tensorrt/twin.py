"""A second engine like a build, in which some of its inner tensors can be read."""

import hashlib
from typing import Any

from msgspec import structs

from steadyrt.backends.protocol import TIMING_CACHE_FILE, Task
from steadyrt.backends.tensorrt.int8 import calibration_text
from steadyrt.backends.tensorrt.library import Library
from steadyrt.backends.tensorrt.network import results_of
from steadyrt.backends.tensorrt.pins import set_cache_flags
from steadyrt.backends.tensorrt.selector import make_selector, tactic_of, tensors_of
from steadyrt.formats.builds.vocabulary import dtype_in
from steadyrt.records.layers import Layer
from steadyrt.records.lock import Pins


def twin_task(task: Task, expose: list[str]) -> Task:
    """It starts from the build's timing cache, so that it may choose the same tactics."""
    folder = task.folder / f"twin-{hashlib.sha256(repr(expose).encode()).hexdigest()[:12]}"
    folder.mkdir(exist_ok=True)
    path = task.folder / TIMING_CACHE_FILE
    cache = path.read_bytes() if path.exists() else None
    options = structs.replace(
        task.options,
        timing_cache=None,
        error_on_timing_cache_miss=False,
        profiling_verbosity="detailed",
    )
    pins = Pins(timing_cache=cache, calibration_cache=calibration_text(task))
    return task._replace(folder=folder, options=options, pins=pins)


class Twin:
    def __init__(
        self, library: Library, task: Task, layers: list[Layer], expose: list[str]
    ) -> None:
        """`layers` are the build's. The tensors in `expose` become outputs; an empty list marks
        all unfused tensors for debugging instead."""
        self._library, self._expose, self._is_pinned = library, expose, task.pinning
        self._layers = {layer.name: layer for layer in layers}

    def configure(self, network: Any, config: Any) -> None:
        if not self._expose:
            network.mark_unfused_tensors_as_debug_tensors()
        for tensor in results_of(network):
            if tensor.name in self._expose:
                network.mark_output(tensor)
        dialect = self._library.dialect
        if dialect.times_tactics and self._is_pinned:
            set_cache_flags(self._library, config)
        # A new output has a format of its own, for which the builder would choose other kernels.
        if dialect.has_selector and self._expose:
            config.algorithm_selector = make_selector(self._library, self._select, lambda *_: None)

    def _select(self, context: Any, choices: list[Any]) -> list[int]:
        if not (layer := self._layers.get(context.name)):
            return []
        alike = [at for at, one in enumerate(choices) if layer.tactic in (None, tactic_of(one))]
        dtypes = [tensor.dtype for tensor in (*layer.inputs, *layer.outputs)]
        return [at for at in alike if _dtypes(context, choices[at]) == dtypes] or alike


def _dtypes(context: Any, choice: Any) -> list[str | None]:
    return [dtype_in(tensor.dtype.name) for tensor in tensors_of(context, choice)]
