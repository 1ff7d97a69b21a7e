"""An execution context bound to its buffers: the workload that the GPU loop times."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from steadyrt.backends.cuda.buffer import Buffer
from steadyrt.backends.cuda.graphs import CaptureFailed, capture_graph
from steadyrt.backends.tensorrt.engine import Engine
from steadyrt.errors import InputError, RunError
from steadyrt.formats.shapes import Shape, format_shape
from steadyrt.formats.tensor_spec import numpy_dtype
from steadyrt.records.columns import Tensors


class Context:
    """Each sample has buffers of its own, so a copy never races with another sample's query."""

    def __init__(self, engine: Engine, samples: list[Tensors]) -> None:
        self._engine = engine
        self.handle = engine.create_context()
        self._buffers: list[dict[str, Buffer]] = []
        self._shapes: list[dict[str, Shape]] = []
        self._allocators: dict[str, Any] = {}
        self._slots: dict[tuple[object, ...], int] = {}
        self._selected = -1
        for sample in samples:
            self._bind(sample)
        self.inputs, self.outputs = (
            [[b[name] for name in names if not engine.on_host(name)] for b in self._buffers]
            for names in (engine.inputs, engine.outputs)
        )
        self.select(0)

    @property
    def shapes_vary(self) -> bool:
        return any(shapes != self._shapes[0] for shapes in self._shapes)

    @property
    def has_data_dependent_shapes(self) -> bool:
        return bool(self._allocators)

    def _bind(self, sample: Tensors) -> None:
        engine, context = self._engine, self.handle
        shapes = {name: sample[name].shape for name in engine.inputs}
        for name, shape in shapes.items():
            if not context.set_input_shape(name, shape):
                raise InputError(
                    f"The engine does not accept the shape {format_shape(shape)} for {name!r}. "
                    f"{engine.library.errors()}"
                )
        buffers = {name: self._allocate(name, shape) for name, shape in shapes.items()}
        for name, buffer in buffers.items():
            self._fill(buffer, name, sample)
            self._set_address(name, buffer)
        try:
            context.infer_shapes()
        except RuntimeError as error:
            said = engine.library.errors()
            raise InputError(f"The inputs' shapes do not fit together. {said}") from error
        for name in engine.outputs:
            shapes[name] = tuple(context.get_tensor_shape(name))
            buffers[name] = self._allocate(name, shapes[name])
        self._slots[self._key(sample)] = len(self._buffers)
        self._buffers.append(buffers)
        self._shapes.append(shapes)

    def feed(self, sample: Tensors, poison: int | None) -> int:
        """Selects buffers that fit a sample, and puts it in them. Returns their number."""
        key = self._key(sample)
        if key not in self._slots:
            self._bind(sample)
            self._selected = -1
        slot = self._slots[key]
        self.select(slot)
        for name in self._engine.inputs:
            self._fill(self._buffers[slot][name], name, sample)
        for name in self._engine.outputs if poison is not None else ():
            buffer = self._buffers[slot][name]
            buffer.used_bytes = buffer.capacity
            buffer.fill(np.full(1, poison, np.uint8))
        return slot

    def _key(self, sample: Tensors) -> tuple[object, ...]:
        """What decides the outputs' shapes."""
        sizes = (sample[n].tobytes() for n in self._engine.inputs if self._engine.on_host(n))
        return (*(sample[name].shape for name in self._engine.inputs), *sizes)

    def _fill(self, buffer: Buffer, name: str, sample: Tensors) -> None:
        # TensorRT 8.6 narrows a model's 64-bit integers.
        buffer.fill(sample[name].astype(numpy_dtype(self._engine.dtype(name)), copy=False))

    def _allocate(self, name: str, shape: Shape) -> Buffer:
        if -1 not in shape:
            strides = tuple(self.handle.get_tensor_strides(name))
            return Buffer(self._engine.size_bytes(name, shape, strides))
        if name not in self._allocators:
            self._allocators[name] = _allocator(self._engine.library.trt, self)
            self.handle.set_output_allocator(name, self._allocators[name])
        return Buffer(self.handle.get_max_output_size(name))

    def _set_address(self, name: str, buffer: Buffer) -> None:
        address = buffer.host if self._engine.on_host(name) else int(buffer.device)
        self.handle.set_tensor_address(name, address)

    def select(self, sample: int) -> None:
        shapes, before = self._shapes[sample], self._shapes[self._selected]
        for name in self._engine.inputs:
            if shapes[name] != before[name]:
                self.handle.set_input_shape(name, shapes[name])
        for name, buffer in self._buffers[sample].items():
            self._set_address(name, buffer)
        self._selected = sample

    def enqueue(self, stream: int) -> None:
        if not self.handle.execute_async_v3(stream):
            raise RunError(f"TensorRT cannot run a query. {self._engine.library.errors()}")

    def capture(self, stream: int) -> Callable[[], Any]:
        if self.has_data_dependent_shapes:
            raise CaptureFailed("An output's shape depends on the data.")
        if self.shapes_vary:
            raise CaptureFailed("The samples differ in shape, and a context's graph holds one.")
        return capture_graph(self.enqueue, stream)

    def output_address(self, name: str, size: int) -> int:
        buffer = self._buffers[self._selected][name]
        return int(buffer.device) if size <= max(buffer.capacity, 1) else 0

    def set_output_shape(self, name: str, shape: Shape) -> None:
        self._shapes[self._selected][name] = shape
        item = numpy_dtype(self._engine.dtype(name)).itemsize
        self._buffers[self._selected][name].used_bytes = math.prod(shape) * item

    def read_outputs(self, sample: int) -> Tensors:
        engine, outputs = self._engine, {}
        for name in filter(engine.is_linear, engine.outputs):
            buffer = self._buffers[sample][name]
            data = buffer.host_bytes().copy() if engine.on_host(name) else buffer.read()
            values = data.view(numpy_dtype(engine.dtype(name)))
            outputs[name] = values.reshape(self._shapes[sample][name])
        return outputs


def _allocator(trt: Any, context: Context) -> Any:
    """Serves an output whose shape depends on the data from memory set aside beforehand."""

    class Allocator(trt.IOutputAllocator):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.IOutputAllocator.__init__(self)

        def reallocate_output(self, name: str, memory: int, size: int, *_: int) -> int:
            return context.output_address(name, size)

        reallocate_output_async = reallocate_output

        def notify_shape(self, name: str, shape: Any) -> None:
            context.set_output_shape(name, tuple(shape))

    return Allocator()
