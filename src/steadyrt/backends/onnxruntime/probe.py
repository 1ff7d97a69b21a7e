"""A session whose outputs are compared, and whose tensors can be made outputs."""

from contextlib import suppress
from typing import Any

import numpy as np

from steadyrt.backends.onnx_hazards import scan
from steadyrt.backends.onnxruntime import values
from steadyrt.backends.onnxruntime.session import CUDNN_SEARCH
from steadyrt.backends.probing import (
    CALL_LEVELS,
    See,
    Setting,
    Survey,
    narrowest_precision,
    show_exposed,
)
from steadyrt.backends.protocol import Task
from steadyrt.formats.onnx_graph import OnnxGraph
from steadyrt.records.columns import Tensors


def survey_session(task: Task, provider: str, *, times_convolutions: bool) -> Survey:
    graph, own = OnnxGraph(task.model.path), task.options.provider_options
    dtypes, settings = graph.dtypes(), [Setting({"threads": 1}, CALL_LEVELS)]
    if provider == "cuda":
        # DEFAULT times nothing either, but it is cuDNN's slow fallback.
        untimed = {"provider_options": own | {CUDNN_SEARCH: "HEURISTIC"}}
        settings = [
            Setting({"deterministic": True}, CALL_LEVELS),
            *([Setting(untimed, ("process", "build"))] if times_convolutions else []),
            Setting({"optimization_level": 0}, ("call",)),
        ]
    if provider == "tensorrt":
        one_stream = {"provider_options": own | {"trt_auxiliary_streams": "0"}}
        settings = [Setting(one_stream, ("call", "concurrency"))]
        allowed = {"fp16": "fp16", "bf16": "bf16", "int8": "quantised"}
        on = {key for key, value in own.items() if value.lower() in ("1", "true")}
        dtypes |= {dtype for name, dtype in allowed.items() if f"trt_{name}_enable" in on}
    if provider != "cpu" and own.get("use_tf32") != "0":
        dtypes.add("tf32")
    return Survey(
        narrowest_precision(dtypes),
        scan(graph, provider, times_convolutions=times_convolutions),
        settings,
        "threads",
        "bisection",
        flow=graph.flow(),
    )


class SessionProbe:
    """All lanes share the session, as a server's threads do."""

    def __init__(self, ort: Any, session: Any, exposed: list[str]) -> None:
        self._ort, self._session, self._exposed = ort, session, exposed

    def run(self, sample: Tensors, lane: int = 0, poison: int | None = None) -> Tensors:
        results = values.explained(values.bind(self._ort, self._session, sample))
        outputs = values.named(self._session, results)
        if poison is not None:
            # Only tensors of numbers, whose shapes came out the same again, can be bound.
            with suppress(Exception):
                return self._into_poisoned(sample, outputs, poison)
        return outputs

    def _into_poisoned(self, sample: Tensors, like: Tensors, poison: int) -> Tensors:
        binding = self._session.io_binding()
        outputs = {
            name: np.full(like[name].nbytes, poison, np.uint8)
            .view(like[name].dtype)
            .reshape(like[name].shape)
            for name in (output.name for output in self._session.get_outputs())
        }
        held = []
        for bind, arrays in (
            (binding.bind_ortvalue_input, sample),
            (binding.bind_ortvalue_output, outputs),
        ):
            for name, array in arrays.items():
                held.append(values.to_value(self._ort, array))
                bind(name, held[-1])
        self._session.run_with_iobinding(binding)
        return outputs

    def watch(self, sample: Tensors, see: See, poison: int | None) -> tuple[Tensors, None]:
        return show_exposed(self.run(sample, 0, poison), self._exposed, see), None
