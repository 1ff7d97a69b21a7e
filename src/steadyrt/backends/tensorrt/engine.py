"""A loaded engine, and the execution contexts that run it."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from steadyrt.backends.cuda.buffer import Buffer
from steadyrt.backends.cuda.graphs import CaptureFailed, capture_graph
from steadyrt.backends.protocol import BuildTask
from steadyrt.backends.tensorrt.library import Library, implement, numpy_name
from steadyrt.errors import InputError, RunError
from steadyrt.formats.shapes import Shape, format_shape
from steadyrt.formats.tensor_spec import TensorSpec, numpy_dtype
from steadyrt.records.columns import Tensors

_KERNEL_CACHE_FILE = "kernels.cache"


class Engine:
    def __init__(self, library: Library, task: BuildTask, path: Path) -> None:
        self.library, self.task = library, task
        trt, options = library.trt, task.options
        self._runtime = trt.Runtime(library.logger)
        if options.dla_core is not None:
            self._runtime.DLA_core = options.dla_core
        # A version-compatible engine carries host code, which runs only if the user allows it.
        if options.version_compatible:
            self._runtime.engine_host_code_allowed = True
        self._path, self._has_context = path, False
        self.handle = self._load()

        self.profile = options.optimization_profile or 0
        if self.profile >= (count := self.handle.num_optimization_profiles):
            raise InputError(f"The engine has {count} optimisation profiles, numbered from 0.")
        self._of_profile = (self.profile,) if library.dialect.has_formats_by_profile else ()
        names = [self.handle.get_tensor_name(i) for i in range(self.handle.num_io_tensors)]
        self.inputs = [n for n in names if self.handle.get_tensor_mode(n) == trt.TensorIOMode.INPUT]
        self.outputs = [name for name in names if name not in self.inputs]
        self._config = self._runtime_config() if library.dialect.compiles_on_load else None

    def _load(self) -> Any:
        handle = self._runtime.deserialize_cuda_engine(self._path.read_bytes())
        if handle is None:
            raise self._load_error()
        return handle

    def _load_error(self) -> Exception:
        model, dialect, logged = self.task.model, self.library.dialect, self.library.errors()
        if model.kind == "onnx":
            return RunError(f"{dialect} built an engine that it cannot load on this GPU. {logged}")
        rebuild = "Build it again on this machine, or pass the ONNX model."
        if model.rtx_version and model.rtx_version != dialect.version_text:
            cause = f"was built by another version, TensorRT-RTX {model.rtx_version}. {rebuild}"
        elif "getEngineHostCodeAllowed" in logged:
            cause = "carries host code. If you trust it, pass --version-compatible."
        elif "plugin" in logged.lower():
            cause = "needs a plugin that is not loaded. Pass its library with --plugins."
        elif "version" in logged.lower():
            cause = f"was built by another version of TensorRT. {rebuild}"
        else:
            cause = f"is damaged, or was built by another version or for another GPU. {rebuild}"
        return InputError(f"{dialect} cannot load {model.path}, which {cause} {logged}")

    def _runtime_config(self) -> Any:
        config = self.handle.create_runtime_config()
        # The default swaps in specialised kernels in the background, in the middle of a run.
        strategies = self.library.trt.DynamicShapesKernelSpecializationStrategy
        config.dynamic_shapes_kernel_specialization_strategy = strategies.EAGER
        self._kernels = config.create_runtime_cache()
        if (saved := self.task.folder / _KERNEL_CACHE_FILE).exists():
            self._kernels.deserialize(saved.read_bytes())
        config.set_runtime_cache(self._kernels)
        return config

    def save_kernels(self) -> None:
        """Save the compiled kernels, so that later processes need not compile them."""
        if self._config is not None:
            (self.task.folder / _KERNEL_CACHE_FILE).write_bytes(self._kernels.serialize())

    def create_context(self) -> Any:
        """Create a context. If contexts cannot share a profile, load the engine again for it."""
        trt, handle = self.library.trt, self.handle
        if self._has_context and not self.library.dialect.shares_profiles and self._is_dynamic():
            handle = self._load()
        self._has_context = True
        arguments = () if self._config is None else (self._config,)
        context = handle.create_execution_context(*arguments)
        if context is None:
            raise RunError(f"TensorRT cannot create an execution context. {self.library.errors()}")
        if self.profile:
            context.set_optimization_profile_async(self.profile, 0)
        # A context inherits detailed NVTX markers, which slow each enqueue.
        if handle.profiling_verbosity == trt.ProfilingVerbosity.DETAILED:
            context.nvtx_verbosity = trt.ProfilingVerbosity.LAYER_NAMES_ONLY
        return context

    def _is_dynamic(self) -> bool:
        """Return whether it has a profile. An output whose shape depends on the data needs one."""
        return any(
            -1 in tuple(self.handle.get_tensor_shape(name)) or self.on_host(name)
            for name in (*self.inputs, *self.outputs)
        )

    def layer_info(self, context: Any) -> str:
        inspector = (context.engine if context else self.handle).create_engine_inspector()
        inspector.execution_context = context
        return str(inspector.get_engine_information(self.library.trt.LayerInformationFormat.JSON))

    def dtype(self, name: str) -> np.dtype[Any]:
        return numpy_dtype(numpy_name(self.handle.get_tensor_dtype(name)))

    def on_host(self, name: str) -> bool:
        return bool(self.handle.get_tensor_location(name) == self.library.trt.TensorLocation.HOST)

    def is_linear(self, name: str) -> bool:
        layout = self.handle.get_tensor_format(name, *self._of_profile)
        return bool(layout == self.library.trt.TensorFormat.LINEAR)

    def size_bytes(self, name: str, shape: Shape, strides: Shape) -> int:
        """Return the size in the engine's own layout, which may pad an axis or a row."""
        item = self.dtype(name).itemsize
        if self.is_linear(name):
            return math.prod(shape) * item
        sizes, width = list(shape), 1
        if (axis := self.handle.get_tensor_vectorized_dim(name, *self._of_profile)) >= 0:
            width = self.handle.get_tensor_components_per_element(name, *self._of_profile)
            sizes[axis] = -(-sizes[axis] // width)
        spans = (size * stride for size, stride in zip(sizes, strides, strict=False))
        return max(math.prod(sizes), *spans) * width * item

    def spec(self, name: str) -> TensorSpec:
        dims = tuple(None if size < 0 else size for size in self.handle.get_tensor_shape(name))
        spec = TensorSpec(name, self.dtype(name).name, dims)
        if None in dims:
            low, best, high = map(tuple, self.handle.get_tensor_profile_shape(name, self.profile))
            spec = spec._replace(default_shape=best, bounds=(low, high))
        if self.handle.is_shape_inference_io(name):
            spec = spec._replace(use="size")
            if self.library.dialect.has_profile_values:
                # The bindings label these two arguments the other way round.
                _, values, _ = self.handle.get_tensor_profile_values(self.profile, name)
                spec = spec._replace(default_values=tuple(values))
        return spec


class EngineWorkload:
    """An execution context with buffers for each sample, so that no copy races with a query."""

    def __init__(self, engine: Engine, samples: list[Tensors]) -> None:
        self._engine = engine
        self.handle = engine.create_context()
        self.profiler: Any = None
        """Kept here, because the context does not keep its profiler alive."""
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
            logged = engine.library.errors()
            raise InputError(f"The inputs' shapes do not fit together. {logged}") from error
        for name in engine.outputs:
            shapes[name] = tuple(context.get_tensor_shape(name))
            buffers[name] = self._allocate(name, shapes[name])
        self._slots[self._key(sample)] = len(self._buffers)
        self._buffers.append(buffers)
        self._shapes.append(shapes)

    def feed(self, sample: Tensors, poison: int | None) -> int:
        """Copy a sample into buffers that fit it, select them, and return their index."""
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
        """Return the input shapes and values that decide the outputs' shapes."""
        sizes = (sample[n].tobytes() for n in self._engine.inputs if self._engine.on_host(n))
        return (*(sample[name].shape for name in self._engine.inputs), *sizes)

    def _fill(self, buffer: Buffer, name: str, sample: Tensors) -> None:
        # TensorRT 8.6 narrows a model's 64-bit integers.
        buffer.fill(sample[name].astype(self._engine.dtype(name), copy=False))

    def _allocate(self, name: str, shape: Shape) -> Buffer:
        if -1 not in shape:
            strides = tuple(self.handle.get_tensor_strides(name))
            return Buffer(self._engine.size_bytes(name, shape, strides))
        if name not in self._allocators:
            # The shape depends on the data, so the output gets the largest size beforehand.
            self._allocators[name] = implement(
                self._engine.library.trt.IOutputAllocator,
                reallocate_output=self._output_address,
                reallocate_output_async=self._output_address,
                notify_shape=self._set_output_shape,
            )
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
        if any(shapes != self._shapes[0] for shapes in self._shapes):
            raise CaptureFailed("The samples differ in shape, and a graph has only one shape.")
        return capture_graph(self.enqueue, stream)

    def _output_address(self, name: str, memory: int, size: int, *_: int) -> int:
        buffer = self._buffers[self._selected][name]
        return int(buffer.device) if size <= max(buffer.capacity, 1) else 0

    def _set_output_shape(self, name: str, dims: Any) -> None:
        shape = self._shapes[self._selected][name] = tuple(dims)
        item = self._engine.dtype(name).itemsize
        self._buffers[self._selected][name].used_bytes = math.prod(shape) * item

    def read_outputs(self, sample: int) -> Tensors:
        engine, outputs = self._engine, {}
        for name in filter(engine.is_linear, engine.outputs):
            buffer = self._buffers[sample][name]
            data = buffer.host_bytes().copy() if engine.on_host(name) else buffer.read()
            outputs[name] = data.view(engine.dtype(name)).reshape(self._shapes[sample][name])
        return outputs
