"""Runs a session in the GPU loop: on our own stream, with its tensors bound to device memory."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from steadyrt.backends.cuda import driver
from steadyrt.backends.cuda.buffer import Buffer
from steadyrt.backends.cuda.graphs import CaptureFailed, can_name_kernels, kernels_of
from steadyrt.backends.cuda.loop import GpuRunner
from steadyrt.backends.onnxruntime.session import OrtSession, query_errors
from steadyrt.backends.protocol import BuildTask
from steadyrt.errors import RunError
from steadyrt.formats.builds.torch_trace import numbered
from steadyrt.formats.files import valid_unicode
from steadyrt.records.build import Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.layers import Layer

_NO_GRAPH = -1
# ONNX Runtime first runs a new graph's id up to twice without capturing it.
_RUNS_TO_CAPTURE = 3
# Operators such as Concat put their arguments in pinned host memory, which ONNX Runtime frees only
# in a run that waits for the GPU. That wait is timed, so it has to be rarer than the p99.
_RUNS_PER_WAIT = 200
_WAITS_FOR_THE_GPU = {"MemcpyToHost", "MemcpyFromHost", "If", "Loop", "Scan"}
_WAITS_FOR_THE_GPU |= {"Compress", "NonMaxSuppression", "NonZero", "Unique"}


class SessionGpuRunner(GpuRunner):
    def __init__(self, ort: Any, task: BuildTask, samples: list[Tensors], loop: Loop) -> None:
        self._for_loop = partial(SessionGpuRunner, ort, task, samples)
        driver.use_device(task.options.device or 0)
        graphs = bool(loop.cuda_graph)
        super().__init__([_Workload(ort, task, samples, graphs) for _ in range(loop.streams)], loop)

    def in_loop(self, loop: Loop) -> GpuRunner:
        """A session is opened either for CUDA graphs or without them."""
        if loop.cuda_graph != self._loop.cuda_graph and loop not in self._other_loops:
            self._other_loops[loop] = self._for_loop(loop)
        return super().in_loop(loop)


def launched_kernels(
    ort: Any, task: BuildTask, sample: Tensors, operators: set[str]
) -> list[Layer] | None:
    """Return the kernels of a query, if it can be captured. `operators` are those that ran."""
    if operators & _WAITS_FOR_THE_GPU or not can_name_kernels():
        return None
    workload, seen = _Workload(ort, task, [sample], graphs=False), Counter[str]()
    # The first runs may allocate memory, which cannot be captured.
    for _ in range(_RUNS_TO_CAPTURE):
        workload.enqueue(workload.stream)
    driver.check(driver.api().cuStreamSynchronize(workload.stream))
    try:
        launches = map(valid_unicode, kernels_of(workload.enqueue, workload.stream))
    except RunError:
        # CUDA's runtime keeps the error, and would report it in the next query of any session.
        with suppress(RunError):
            workload.enqueue(workload.stream)
        return None
    return [Layer(name=numbered(one.split()[0], seen), kernel=one) for one in launches] or None


def unbindable(session: OrtSession) -> str | None:
    """Return an input or output that is not a tensor of whole bytes, if there is one."""
    values = *session.handle.get_inputs(), *session.handle.get_outputs()
    return next((f"{one.name} is a {one.type}" for one in values if not _onnx_type(one.type)), None)


def _onnx_type(described: str) -> int | None:
    """Return the number of a type such as `tensor(float16)`."""
    from onnx import TensorProto

    name = described.removeprefix("tensor(").removesuffix(")").upper()
    is_packed = name.endswith(("INT2", "INT4")) or name.startswith("FLOAT4")
    return None if is_packed or name == "STRING" else dict(TensorProto.DataType.items()).get(name)


class _Workload:
    """A session with one binding for each sample. A CUDA graph replays a binding's addresses."""

    def __init__(self, ort: Any, task: BuildTask, samples: list[Tensors], graphs: bool) -> None:
        self.stream = int(driver.create_stream())
        self._ort, self._device, self._graphs = ort, task.options.device or 0, graphs
        self._session = OrtSession(ort, task, stream=self.stream, cuda_graph=graphs).handle
        self._without_graph, self._sample = self._run_options(_NO_GRAPH), 0
        # A graph reads that pinned memory in every replay, so its session never frees any.
        last = self._without_graph if graphs else ort.RunOptions()
        self._next_options = cycle([*[self._without_graph] * (_RUNS_PER_WAIT - 1), last]).__next__
        self.inputs: list[list[Buffer]] = []
        self.outputs: list[list[Buffer]] = []
        self._bindings: list[Any] = []
        self._shapes: list[list[list[int]]] = []
        for sample in samples:
            with query_errors():
                self._bind(sample)

    def _run_options(self, graph_id: int) -> Any:
        options = self._ort.RunOptions()
        options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        if self._graphs:
            options.add_run_config_entry("gpu_graph_id", str(graph_id))
        return options

    def _bind(self, sample: Tensors) -> None:
        session, binding, inputs = self._session, self._session.io_binding(), []

        def bind(method: Any, value: Any, shape: list[int]) -> Buffer:
            buffer = Buffer(math.prod(shape) * (dtype := _dtype(value)).itemsize)
            if method == binding.bind_input:
                # An input that the CPU reads is copied there at once, so its values come first.
                buffer.fill(sample[value.name])
                driver.check(driver.api().cuCtxSynchronize())
            kind = dtype.type if dtype.isbuiltin == 1 else _onnx_type(value.type)
            method(value.name, "cuda", self._device, kind, shape, int(buffer.device))
            return buffer

        for value in session.get_inputs():
            inputs.append(bind(binding.bind_input, value, list(sample[value.name].shape)))
        # Only a query shows the outputs' shapes.
        for value in session.get_outputs():
            binding.bind_output(value.name, "cuda", self._device)
        session.run_with_iobinding(binding, self._without_graph)
        driver.check(driver.api().cuStreamSynchronize(self.stream))
        shapes = [list(result.shape()) for result in binding.get_outputs()]
        pairs = zip(session.get_outputs(), shapes, strict=True)
        self.outputs.append([bind(binding.bind_output, *pair) for pair in pairs])
        self.inputs.append(inputs)
        self._bindings.append(binding)
        self._shapes.append(shapes)

    def select(self, sample: int) -> None:
        self._sample = sample

    def enqueue(self, stream: int) -> None:
        try:
            self._session.run_with_iobinding(self._bindings[self._sample], self._next_options())
        except Exception:  # A context manager here would add microseconds to each query.
            with query_errors():
                raise

    def capture(self, stream: int) -> Callable[[], Any]:
        """Let ONNX Runtime capture, since only it can keep the graph's host memory alive."""
        options = self._run_options(self._sample + 1)
        launch = partial(self._session.run_with_iobinding, self._bindings[self._sample], options)
        try:
            for _ in range(_RUNS_TO_CAPTURE):
                launch()
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise CaptureFailed(str(error)) from error
        return launch

    def read_outputs(self, sample: int) -> Tensors:
        parts = self._session.get_outputs(), self.outputs[sample], self._shapes[sample]
        return {
            value.name: buffer.read().view(_dtype(value)).reshape(shape)
            for value, buffer, shape in zip(*parts, strict=True)
        }


def _dtype(value: Any) -> np.dtype[Any]:
    from onnx.helper import tensor_dtype_to_np_dtype

    return np.dtype(tensor_dtype_to_np_dtype(_onnx_type(value.type) or 0))
