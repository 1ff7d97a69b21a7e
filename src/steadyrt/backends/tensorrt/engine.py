"""A loaded engine: its tensors, its layers, and contexts to run it in."""

import math
from pathlib import Path
from typing import Any

from steadyrt.backends.protocol import Task
from steadyrt.backends.tensorrt.library import Library
from steadyrt.backends.tensorrt.tensor_types import numpy_name
from steadyrt.errors import InputError, RunError
from steadyrt.formats.shapes import Shape
from steadyrt.formats.tensor_spec import TensorSpec, numpy_dtype

_KERNEL_CACHE_FILE = "kernels.cache"


class Engine:
    def __init__(self, library: Library, task: Task, path: Path) -> None:
        self.library, self._task = library, task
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
        model, dialect, said = self._task.model, self.library.dialect, self.library.errors()
        if model.kind == "onnx":
            return RunError(f"{dialect} built an engine that it cannot load on this GPU. {said}")
        rebuild = "Build it again here, or pass the ONNX model."
        if model.rtx_version and model.rtx_version != dialect.version_text:
            cause = f"was built by another version, TensorRT-RTX {model.rtx_version}. {rebuild}"
        elif "getEngineHostCodeAllowed" in said:
            cause = "carries host code. If you trust it, pass --version-compatible."
        elif "plugin" in said.lower():
            cause = "needs a plugin that is not loaded. Pass its library with --plugins."
        elif "version" in said.lower():
            cause = f"was built by another version of TensorRT. {rebuild}"
        else:
            cause = f"is damaged, or was built by another version or for another GPU. {rebuild}"
        return InputError(f"{dialect} cannot load {model.path}, which {cause} {said}")

    def _runtime_config(self) -> Any:
        config = self.handle.create_runtime_config()
        # The default swaps in specialised kernels in the background, in the middle of a run.
        strategies = self.library.trt.DynamicShapesKernelSpecializationStrategy
        config.dynamic_shapes_kernel_specialization_strategy = strategies.EAGER
        self._kernels = config.create_runtime_cache()
        if (saved := self._task.folder / _KERNEL_CACHE_FILE).exists():
            self._kernels.deserialize(saved.read_bytes())
        config.set_runtime_cache(self._kernels)
        return config

    def save_kernels(self) -> None:
        """Lets later processes skip the compilation that this one did."""
        if self._config is not None:
            (self._task.folder / _KERNEL_CACHE_FILE).write_bytes(self._kernels.serialize())

    def create_context(self) -> Any:
        """Where a profile serves one context only, each further context gets its own engine."""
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
        return any(
            -1 in tuple(self.handle.get_tensor_shape(name)) or self.on_host(name)
            for name in self.inputs
        )

    def layer_info(self, context: Any) -> str:
        inspector = (context.engine if context else self.handle).create_engine_inspector()
        inspector.execution_context = context
        return str(inspector.get_engine_information(self.library.trt.LayerInformationFormat.JSON))

    def dtype(self, name: str) -> str:
        return numpy_name(self.handle.get_tensor_dtype(name))

    def on_host(self, name: str) -> bool:
        return bool(self.handle.get_tensor_location(name) == self.library.trt.TensorLocation.HOST)

    def is_linear(self, name: str) -> bool:
        layout = self.handle.get_tensor_format(name, *self._of_profile)
        return bool(layout == self.library.trt.TensorFormat.LINEAR)

    def size_bytes(self, name: str, shape: Shape, strides: Shape) -> int:
        """The size in the engine's own layout, which may pad an axis or a row."""
        item = numpy_dtype(self.dtype(name)).itemsize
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
        spec = TensorSpec(name, self.dtype(name), dims)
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
