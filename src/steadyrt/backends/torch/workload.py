"""A program bound to its samples on the GPU: the workload that the GPU loop times."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import torch

from steadyrt.backends.cuda.buffer import Buffer
from steadyrt.backends.cuda.graphs import CaptureFailed
from steadyrt.backends.torch.contents import Contents
from steadyrt.backends.torch.program import Program
from steadyrt.backends.torch.tensors import named_tensors
from steadyrt.records.columns import Tensors


class CudaWorkload:
    _current_stream: ClassVar[int | None] = None

    def __init__(self, program: Program, samples: list[Tensors], transfers: bool) -> None:
        self.calls: list[partial[Any]] = []
        self.inputs: list[list[Buffer]] = []
        self.outputs: list[list[Buffer]] = [[] for _ in samples]
        self._results: list[Any] = [None] * len(samples)
        self._copied: list[list[Any]] = [[] for _ in samples]
        self._transfers, self._sample = transfers, 0
        for sample in samples:
            call, tensors = program.bind(sample)
            torch.cuda.synchronize()
            buffers = [Buffer(tensor.nbytes, tensor.data_ptr()) for tensor in tensors]
            for buffer in buffers:
                buffer.read()
            self.calls.append(call)
            self.inputs.append(buffers)

    def select(self, sample: int) -> None:
        self._sample = sample

    def enqueue(self, stream: int) -> None:
        self._use(stream)
        self._results[self._sample] = self.calls[self._sample]()
        if self._transfers:
            self._point_at_outputs()

    def capture(self, stream: int) -> Callable[[], Any]:
        """PyTorch captures for itself, because its allocator must set the graph's memory aside."""
        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.graph(graph, stream=torch.cuda.ExternalStream(stream)):
                self.enqueue(stream)
        except RuntimeError as error:
            first: BaseException = error
            while first.__context__:
                first = first.__context__
            raise CaptureFailed(str(first).partition("\n")[0]) from error

        def launch() -> None:
            self._use(stream)
            graph.replay()

        return launch

    def read_outputs(self, sample: int) -> Tensors:
        return Contents(self._results[sample]).arrays

    def _use(self, stream: int) -> None:
        # Setting it takes microseconds, during which the timed GPU would wait.
        if stream != CudaWorkload._current_stream:
            torch.cuda.set_stream(torch.cuda.ExternalStream(stream))
            CudaWorkload._current_stream = stream

    def _point_at_outputs(self) -> None:
        """Each query returns new tensors, so the loop's copies have to follow them."""
        found = named_tensors(self._results[self._sample], "")
        tensors = self._copied[self._sample] = [_dense(t) for _, t in found if t.is_cuda]
        buffers = self.outputs[self._sample]
        del buffers[len(tensors) :]
        for index, tensor in enumerate(tensors):
            if index == len(buffers) or buffers[index].capacity < tensor.nbytes:
                buffers[index : index + 1] = [Buffer(tensor.nbytes, tensor.data_ptr())]
            buffers[index].device, buffers[index].used_bytes = tensor.data_ptr(), tensor.nbytes


def _dense(tensor: Any) -> Any:
    if tensor.is_contiguous() or tensor.is_contiguous(memory_format=torch.channels_last):
        return tensor
    return tensor.contiguous()
