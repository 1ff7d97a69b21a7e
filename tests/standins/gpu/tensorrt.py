"""TensorRT's Python API, with only the names that the version in STANDIN_TENSORRT has.

An engine is the JSON of what the builder was told. A query takes 1 ms, or 0.5 ms in FP16.
STANDIN_BUILDS may name a file that lists the builder's luck. Each build takes the next entry:
its "ms", its "tactic", its outputs' "error", the kernel in its Myelin "region" if it has one, and
whether it "fails". A build whose timing cache holds an earlier one's luck takes that instead,
unless its own says that the cache "leaks" in silence or "misses". An algorithm selector holds the
tactic, and not the region.

STANDIN_LAYERS may name a file that lists layers instead. Each has a "name", a "kind" that equal
layers share, and "tactics". A tactic has the builder's time for it "alone", its "ms" in the model,
and perhaps an "error", a "format" of its own, "fails", or the timing "iterations" without which it
is not offered.

As on the real 8.5: a cache that is rejected for its Myelin part (STANDIN_OTHER_CUDNN) still counts
as attached, and only the log says otherwise; a cache that was written under a selector holds no
layer's tactic; before 10, an optimisation profile serves one context.
"""

import ctypes
import fcntl
import json
import os
import time
from enum import IntEnum
from pathlib import Path
from types import SimpleNamespace

from cuda.bindings import driver

__version__ = os.environ["STANDIN_TENSORRT"]
_VERSION = tuple(map(int, __version__.split(".")[:2]))
_FROM_86, _FROM_10, _BEFORE_11 = _VERSION >= (8, 6), _VERSION >= (10, 0), _VERSION < (11, 0)
_REGION = '{ForeignNode["x]}'
_DETAILED_NVTX_S = 0.05


def _enum(names):
    return IntEnum("Enum", names, start=0)


BuilderFlag = _enum(
    "FP16 INT8 PREFER_PRECISION_CONSTRAINTS " * _BEFORE_11
    + "TF32 GPU_FALLBACK SPARSE_WEIGHTS DISABLE_TIMING_CACHE DIRECT_IO "
    + "VERSION_COMPATIBLE " * _FROM_86
    + "ERROR_ON_TIMING_CACHE_MISS DISABLE_COMPILATION_CACHE " * _FROM_10
    + "EDITABLE_TIMING_CACHE " * (_VERSION >= (10, 8))
    + "BF16" * (_FROM_10 and _BEFORE_11)
)
NetworkDefinitionCreationFlag = _enum("EXPLICIT_BATCH " * _BEFORE_11 + "STRONGLY_TYPED" * _FROM_10)
TacticSource = _enum("CUBLAS CUBLAS_LT CUDNN " * _BEFORE_11 + "EDGE_MASK_CONVOLUTIONS")
DataType = _enum("FLOAT HALF INT8 INT32 BOOL " + "INT64" * _FROM_10)
ProfilingVerbosity = _enum("LAYER_NAMES_ONLY NONE DETAILED")
HardwareCompatibilityLevel = _enum("NONE AMPERE_PLUS")
TensorFormat = _enum("LINEAR CHW2 HWC8 CHW4")
LayerType = _enum("CONVOLUTION POOLING CONCATENATION QUANTIZE DEQUANTIZE MATRIX_MULTIPLY EINSUM")
MemoryPoolType, OnnxParserFlag = _enum("WORKSPACE"), _enum("NATIVE_INSTANCENORM")
TensorIOMode, TensorLocation = _enum("NONE INPUT OUTPUT"), _enum("DEVICE HOST")
LayerInformationFormat, DeviceType = _enum("ONELINE JSON"), _enum("GPU DLA")


class ILogger:
    Severity = _enum("INTERNAL_ERROR ERROR WARNING INFO VERBOSE")


class Logger(ILogger):
    def log(self, severity, message):
        print(message)


class IOutputAllocator:
    pass


class IProfiler:
    pass


if _BEFORE_11:

    class IAlgorithmSelector:
        pass

    class IInt8EntropyCalibrator2:
        algorithm = "EntropyCalibration2"

    class IInt8MinMaxCalibrator:
        algorithm = "MinMaxCalibration"


class _Cache:
    KEY = "0x" + "ab" * 16

    def __init__(self, data, flags):
        self.is_editable, self.is_loaded = "EDITABLE_TIMING_CACHE" in flags, bool(data)
        self.text, _, held = (data.decode() or "ptrt").partition("|")
        self.luck = json.loads(held or "{}")

    def serialize(self):
        return (f"ptrt|{json.dumps(self.luck)}" if self.luck else f"{self.text} +tactics").encode()

    if _VERSION >= (10, 8):

        def queryKeys(self):
            return [self.KEY] if self.luck and self.is_editable else []

        def query(self, key):
            return SimpleNamespace(tacticHash=self.luck["tactic"], timingMSec=1.0)

        def update(self, key, value):
            return key in self.queryKeys()


def init_libnvinfer_plugins(logger, namespace):
    return True


class _Tensor(SimpleNamespace):
    is_shape_tensor, dynamic_range, shape, dtype = False, None, (4,), DataType.FLOAT

    def set_dynamic_range(self, low, high):
        self.dynamic_range = (low, high)


class _Layer:
    num_outputs = 1

    def __init__(self, kind, inputs, output):
        self.type, self.num_inputs, self.get_input = kind, len(inputs), inputs.__getitem__
        self.get_output = lambda index: output


class _Network:
    num_outputs = 1

    def __init__(self, flags):
        self.flags = [flag.name for flag in NetworkDefinitionCreationFlag if flags >> flag & 1]
        self.inputs, self.layers, self.output = [], [], _Tensor(name="output")
        self.tensors, self.parser_flags = {}, []
        self.get_input, self.get_layer = self.inputs.__getitem__, self.layers.__getitem__

    num_inputs = property(lambda self: len(self.inputs))
    num_layers = property(lambda self: len(self.layers))

    def get_output(self, index):
        return self.output

    def mark_output(self, tensor):
        pass


class OnnxParser:
    num_errors = 1
    _TYPES = {  # noqa: RUF012
        "MaxPool": "POOLING",
        "Concat": "CONCATENATION",
        "QuantizeLinear": "QUANTIZE",
        "MatMul": "MATRIX_MULTIPLY",
    }

    def __init__(self, network, logger):
        self._network, self._logger = network, logger
        self._error = "This version of TensorRT needs an explicit batch dimension."

    if _FROM_86:

        def set_flag(self, flag):
            self._network.parser_flags.append(flag.name)

        def get_used_vc_plugin_libraries(self):
            return ["libnvinfer_vc_plugin.so"]

    def parse_from_file(self, path):
        import onnx

        graph, network = onnx.load(path).graph, self._network
        sizes = {node.input[1] for node in graph.node if node.op_type == "Expand"}
        dtypes = {
            onnx.TensorProto.INT64: DataType.INT64 if _FROM_10 else DataType.INT32,
            onnx.TensorProto.FLOAT16: DataType.HALF,
        }
        for value in graph.input:
            tensor = value.type.tensor_type
            network.tensors[value.name] = _Tensor(
                name=value.name,
                shape=[dim.dim_value or -1 for dim in tensor.shape.dim],
                dtype=dtypes.get(tensor.elem_type, DataType.FLOAT),
                is_shape_tensor=value.name in sizes,
            )
        network.inputs += network.tensors.values()
        for node in graph.node:
            if node.op_type == "LayerNormalization" and not _FROM_86:
                message = f"No importer registered for op: {node.op_type}. Attempting to import."
                self._logger.log(ILogger.Severity.INFO, message)
                self._error = 'Assertion failed: creator && "Plugin not found"'
                return False
            shape = (1, -1) if node.op_type == "NonZero" else (4,)
            output = network.tensors[node.output[0]] = _Tensor(name=node.output[0], shape=shape)
            kind = LayerType[self._TYPES.get(node.op_type, "CONVOLUTION")]
            network.layers.append(_Layer(kind, list(map(network.tensors.get, node.input)), output))
        return _FROM_10 or "EXPLICIT_BATCH" in network.flags

    def get_error(self, index):
        return self._error


class _Config:
    __slots__ = (
        *("flags", "workspace", "profile", "cache", "sources", "logger", "DLA_core"),
        *("avg_timing_iterations", "profiling_verbosity", "default_device_type"),
        *(["builder_optimization_level", "max_aux_streams"] if _FROM_86 else []),
        *(["hardware_compatibility_level", "plugins_to_serialize"] if _FROM_86 else []),
        *(["algorithm_selector", "int8_calibrator"] if _BEFORE_11 else []),
        *(["max_num_tactics"] if _VERSION >= (10, 4) else []),
    )

    def __init__(self, logger):
        self.flags, self.profile, self.logger = ["TF32"], None, logger
        self.sources = 2 ** len(TacticSource) - 1

    def set_flag(self, flag):
        self.flags.append(flag.name)

    def clear_flag(self, flag):
        self.flags.remove(flag.name)

    def set_memory_pool_limit(self, pool, size):
        self.workspace = size

    def get_tactic_sources(self):
        return self.sources

    def set_tactic_sources(self, mask):
        self.sources = mask

    def add_optimization_profile(self, profile):
        self.profile = profile.shapes
        return 0

    def create_timing_cache(self, data):
        return _Cache(data, self.flags)

    def set_timing_cache(self, cache, ignore_mismatch):
        if not cache.text.startswith("ptrt"):
            return False
        if cache.is_loaded and "STANDIN_OTHER_CUDNN" in os.environ:
            self.logger.log(ILogger.Severity.ERROR, "1: Myelin (Myelin error from unknown graph)")
            self.logger.log(ILogger.Severity.ERROR, "4: The timing cache will not be used!")
        else:
            self.cache = cache
        return True


def _next_luck():
    if "STANDIN_BUILDS" not in os.environ:
        return {}
    path = Path(os.environ["STANDIN_BUILDS"])
    with path.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        first, *rest = json.load(file) or [{"tactic": 99}]
        path.write_text(json.dumps(rest))
    return first


def _algorithm(tactic, time_ms=1.0, stride=1):
    layout = {"vectorized_dim": -1, "components_per_element": -1}
    if not _FROM_86:
        layout = {"tensor_format": TensorFormat.LINEAR}
    tensor = SimpleNamespace(dtype=DataType.FLOAT, strides=(stride,), **layout)
    return SimpleNamespace(
        algorithm_variant=SimpleNamespace(implementation=7, tactic=tactic),
        timing_msec=time_ms,
        get_algorithm_io_info=lambda index: tensor,
    )


def _choose_for_layers(selector, iterations):
    """The builder takes the allowed tactic that is fastest alone."""
    chosen = []
    for layer in json.loads(Path(os.environ["STANDIN_LAYERS"]).read_text()):
        context = SimpleNamespace(name=layer["name"], num_inputs=1, num_outputs=1)
        tactics = enumerate(layer["tactics"], 1)
        choices = [_algorithm(n, one["alone"], one.get("format", 1)) for n, one in tactics]
        pairs = zip(choices, layer["tactics"], strict=True)
        offered = [choice for choice, one in pairs if iterations >= one.get("iterations", 0)]
        allowed = selector.select_algorithms(context, offered) if selector else range(len(offered))
        fastest = min((offered[index] for index in allowed), key=lambda one: one.timing_msec)
        best = choices.index(fastest)
        if selector:
            selector.report_algorithms([context], [fastest])
        chosen.append(layer | layer["tactics"][best] | {"tactic": best + 1})
    totals = {key: sum(one.get(key, 0) for one in chosen) for key in ("ms", "error", "fails")}
    return totals | {"layers": chosen, "tactic": sum(one["tactic"] for one in chosen) % 4}


def _select(selector, luck):
    """Every tactic is on offer. The builder takes its lucky one if the selector lets it."""
    context = SimpleNamespace(name="conv", num_inputs=1, num_outputs=1)
    choices = list(map(_algorithm, range(100)))
    allowed = selector.select_algorithms(context, choices)
    if luck["tactic"] not in allowed and not (luck.get("leaks") or luck.get("misses")):
        luck = luck | {"tactic": allowed[0]}
    selector.report_algorithms([context], [choices[luck["tactic"]]])
    return luck


class Builder:
    num_DLA_cores = 2
    create_network = _Network

    def __init__(self, logger):
        self._logger = logger

    def create_optimization_profile(self):
        shapes = {}

        def set_shape(name, *low_best_high):
            shapes[name] = low_best_high

        return SimpleNamespace(shapes=shapes, set_shape=set_shape, set_shape_input=set_shape)

    def create_builder_config(self):
        return _Config(self._logger)

    def build_serialized_network(self, network, config):
        self._logger.log(ILogger.Severity.VERBOSE, "Timing tactics.")
        if getattr(config, "workspace", 1) == 0:
            self._logger.log(ILogger.Severity.ERROR, "Could not find any implementation.")
            return None
        is_open = any(-1 in tensor.shape for tensor in network.tensors.values())
        if is_open and config.profile is None:
            self._logger.log(ILogger.Severity.ERROR, "Assertion profile != nullptr failed.")
            return None
        cache, selector = (getattr(config, name, None) for name in ("cache", "algorithm_selector"))
        has_layers, iterations = (
            "STANDIN_LAYERS" in os.environ,
            getattr(config, "avg_timing_iterations", 1),
        )
        luck = _choose_for_layers(selector, iterations) if has_layers else _next_luck()
        if luck.get("fails"):
            self._logger.log(ILogger.Severity.ERROR, "Out of luck.")
            return None
        if (luck.get("misses") or selector) and "ERROR_ON_TIMING_CACHE_MISS" in config.flags:
            self._logger.log(ILogger.Severity.ERROR, "Timing cache miss for conv.")
            return None
        if "layers" in luck:
            cache.luck = {"tactic": 0}
        elif cache and cache.luck and not (luck.get("leaks") or luck.get("misses")):
            lacks_layers = cache.luck.get("by_selector") and not selector
            luck = cache.luck | {"tactic": luck["tactic"]} if lacks_layers else cache.luck
        if selector and "tactic" in luck and "layers" not in luck:
            luck = _select(selector, luck) | {"by_selector": True}
        if cache and "tactic" in luck and "layers" not in luck:
            cache.luck = luck
        plan = luck | {name: getattr(config, name, None) for name in config.__slots__}
        plan |= {"cache": cache and cache.text, "algorithm_selector": bool(selector), "logger": 0}
        plan |= {"version": __version__, "network": network.flags, "parser": network.parser_flags}
        plan["inputs"] = {tensor.name: vars(tensor) for tensor in network.inputs}
        plan["ranges"] = {name: tensor.dynamic_range for name, tensor in network.tensors.items()}
        if calibrator := plan.get("int8_calibrator"):
            scales = calibrator.read_calibration_cache().decode()
            fits = scales.splitlines()[0].endswith(calibrator.algorithm)
            plan["int8_calibrator"] = scales if fits else "calibrated again, on no data"
        return b"ftrt" + json.dumps(plan).encode()


class Runtime:
    __slots__ = ("_logger", "DLA_core", *(["engine_host_code_allowed"] if _FROM_86 else []))

    def __init__(self, logger):
        self._logger = logger

    def deserialize_cuda_engine(self, data):
        try:
            plan = json.loads(data[4:])
        except ValueError:
            self._logger.log(ILogger.Severity.ERROR, "Serialization assertion failed.")
            return None
        if plan["version"] != __version__:
            self._logger.log(ILogger.Severity.ERROR, "Version tag does not match.")
            return None
        allowed = getattr(self, "engine_host_code_allowed", False)
        if "VERSION_COMPATIBLE" in plan["flags"] and not allowed:
            message = "Cannot deserialize engine with lean runtime since "
            message += "IRuntime::getEngineHostCodeAllowed() is false."
            self._logger.log(ILogger.Severity.ERROR, message)
            return None
        return _Engine(plan)


class _Engine:
    num_optimization_profiles = 1

    def __init__(self, plan):
        self.plan, self.contexts = plan, 0
        self.profiling_verbosity = ProfilingVerbosity(plan["profiling_verbosity"])
        setattr(self, "device_memory_size" + "_v2" * (_VERSION >= (10, 1)), 2**20)
        shape = [-1] if plan["profile"] == {} else [4]  # An empty profile: it depends on the data.
        self._tensors = plan["inputs"] | {"output": {"shape": shape, "dtype": 0}}
        self.num_io_tensors = len(self._tensors)

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_mode(self, name):
        return TensorIOMode.OUTPUT if name == "output" else TensorIOMode.INPUT

    def get_tensor_shape(self, name):
        return self._tensors[name]["shape"]

    def get_tensor_dtype(self, name):
        return DataType(self._tensors[name]["dtype"])

    def get_tensor_profile_shape(self, name, profile):
        return self.plan["profile"][name]

    def get_tensor_location(self, name):
        return TensorLocation.DEVICE

    def get_tensor_format(self, name, *profile):
        assert _FROM_86 or not profile
        return TensorFormat.LINEAR

    def is_shape_inference_io(self, name):
        return False

    def create_execution_context(self):
        self.contexts += 1
        return _Context(self)

    def create_engine_inspector(self):
        half = "FP16" in self.plan["flags"] and "STANDIN_NO_FP16_KERNELS" not in os.environ
        layer = {
            "Name": "conv",
            "Metadata": "[ONNX Layer: a]\x1f[ONNX Layer: b]",
            "Outputs": [{"Format/Datatype": "Half" if half else "Float"}],
        }
        if tactic := self.plan.get("tactic"):
            layer |= {"LayerType": "CaskConvolution", "TacticValue": hex(tactic)}
        detailed = self.plan["profiling_verbosity"] == ProfilingVerbosity.DETAILED
        layers = [
            layer | {"Name": one["name"], "Kernel": one["kind"], "TacticValue": hex(one["tactic"])}
            for one in self.plan.get("layers", ())
        ] or [layer]
        if "region" in self.plan:
            layers.append({"Name": _REGION, "LayerType": "Myelin", "TacticValue": "0x0"})
        text = json.dumps({"Layers": layers if detailed else ["conv"]})
        return SimpleNamespace(get_engine_information=lambda format: text)


class _Context:
    profiler, enqueue_emits_profile, _rows, _allocator = None, True, 1, None

    def __init__(self, engine):
        self.get_tensor_shape = self.get_tensor_strides = engine.get_tensor_shape
        self.engine, self._plan = engine, engine.plan
        self.nvtx_verbosity = engine.profiling_verbosity
        self._has_profile = _FROM_10 or engine.contexts == 1 or engine.plan["profile"] is None
        self._milliseconds = engine.plan.get("ms", 0.5 if "FP16" in engine.plan["flags"] else 1.0)

    def set_input_shape(self, name, shape):
        self._rows = shape[0] if shape else 1
        return self._has_profile

    def set_tensor_address(self, name, address):
        if name == "output":
            self._output = address
        return True

    def infer_shapes(self):
        return []

    def set_output_allocator(self, name, allocator):
        self._allocator = allocator

    def get_max_output_size(self, name):
        return 16

    def execute_async_v3(self, stream):
        if self._allocator:
            self._allocator.notify_shape("output", [4])
        spoils = driver.is_capturing(stream) and "STANDIN_NOT_CAPTURABLE" in os.environ
        if driver.is_capturing(stream) and "layers" in self._plan and not spoils:
            events = ["event"] if self.profiler else []
            for one in self._plan["layers"]:
                driver.add_nodes(stream, *events)
                driver.work(stream, one["ms"])
            driver.add_nodes(stream, *events)
            return True
        if self.profiler and not self.enqueue_emits_profile:
            if not driver.is_capturing(stream):
                return True
            driver.add_nodes(stream, "event", "conv_kernel")
            driver.add_nodes(
                stream, "event", f"gemm_{self._plan.get('region')}", "softmax", "event"
            )
            driver.work(stream, None if spoils else 0)
            return True
        if self.nvtx_verbosity == ProfilingVerbosity.DETAILED:
            time.sleep(_DETAILED_NVTX_S)
        gpu = driver.current
        driver.work(stream, None if spoils else self._milliseconds * gpu.get("slower", 1))
        if "tactic" in self._plan:
            value = 1 + self._plan["tactic"] * 2**-20 + self._plan.get("error", 0)
            value += gpu.get("error", 0)
            (ctypes.c_float * 4).from_address(self._output)[:] = [value] * 4
        return self.report_to_profiler()

    def report_to_profiler(self):
        if self.profiler and "STANDIN_SILENT_PROFILER" not in os.environ:
            halves = [(one["name"], one["ms"] / 2) for one in self._plan.get("layers", ())]
            for name, ms in halves or (("conv", 0.5 * self._rows), (_REGION, 0.125)):
                self.profiler.report_layer_time(name, ms)
                self.profiler.report_layer_time(name, ms)
        return True
