"""TensorRT's Python API, with only the names that the version in STANDIN_TENSORRT has.

An engine is the JSON of what the builder was told. A query takes 1 ms, or 0.5 ms in FP16.
STANDIN_BUILDS may name a file that lists the builder's luck. Each build takes the next entry:
its "ms", its "tactic", its outputs' "error", and whether it "fails". A build whose timing cache
holds an earlier one's luck takes that instead, unless its own says that the cache "leaks" in
silence or "misses". Before 9, the cache holds nothing and only an algorithm selector does.
"""

import ctypes
import fcntl
import json
import os
from enum import IntEnum
from pathlib import Path
from types import SimpleNamespace

from cuda.bindings import driver

__version__ = os.environ["STANDIN_TENSORRT"]
_VERSION = tuple(map(int, __version__.split(".")[:2]))
_FROM_10, _BEFORE_11 = _VERSION >= (10, 0), _VERSION < (11, 0)


def _enum(names):
    return IntEnum("Enum", names, start=0)


BuilderFlag = _enum(
    "FP16 INT8 " * _BEFORE_11
    + "TF32 GPU_FALLBACK SPARSE_WEIGHTS DISABLE_TIMING_CACHE VERSION_COMPATIBLE "
    + "ERROR_ON_TIMING_CACHE_MISS DISABLE_COMPILATION_CACHE " * _FROM_10
    + "EDITABLE_TIMING_CACHE " * (_VERSION >= (10, 8))
    + "BF16" * (_FROM_10 and _BEFORE_11)
)
NetworkDefinitionCreationFlag = _enum("EXPLICIT_BATCH " * _BEFORE_11 + "STRONGLY_TYPED" * _FROM_10)
PreviewFeature = _enum("PROFILE_SHARING_0806" * _BEFORE_11)
TacticSource = _enum("CUBLAS CUBLAS_LT CUDNN " * _BEFORE_11 + "EDGE_MASK_CONVOLUTIONS")
DataType = _enum("FLOAT HALF INT8 INT32 BOOL " + "INT64" * _FROM_10)
ProfilingVerbosity = _enum("LAYER_NAMES_ONLY NONE DETAILED")
HardwareCompatibilityLevel = _enum("NONE AMPERE_PLUS")
TensorFormat = _enum("LINEAR CHW2 HWC8 CHW4")
LayerType = _enum("CONVOLUTION QUANTIZE DEQUANTIZE")
MemoryPoolType, OnnxParserFlag = _enum("WORKSPACE"), _enum("NATIVE_INSTANCENORM")
TensorIOMode, TensorLocation = _enum("NONE INPUT OUTPUT"), _enum("DEVICE HOST")
LayerInformationFormat, DeviceType = _enum("ONELINE JSON"), _enum("GPU DLA")


class ILogger:
    Severity = _enum("INTERNAL_ERROR ERROR WARNING INFO VERBOSE")


class IProfiler:
    pass


if _BEFORE_11:

    class IAlgorithmSelector:
        pass


def Logger():
    return SimpleNamespace(log=lambda severity, message: None)


class _Cache:
    KEY = "0x" + "ab" * 16

    def __init__(self, data):
        self.text, _, held = (data.decode() or "ptrt").partition("|")
        self.luck = json.loads(held or "{}")

    def serialize(self):
        return (f"ptrt|{json.dumps(self.luck)}" if self.luck else f"{self.text} +tactics").encode()

    if _VERSION >= (10, 8):

        def queryKeys(self):
            return [self.KEY] * bool(self.luck)

        def query(self, key):
            return SimpleNamespace(tacticHash=self.luck["tactic"], timingMSec=1.0)

        def update(self, key, value):
            return key in self.queryKeys()


def init_libnvinfer_plugins(logger, namespace):
    return True


class _Tensor(SimpleNamespace):
    is_shape_tensor = False

    def set_dynamic_range(self, low, high):
        self.range = (low, high)


class _Network:
    num_outputs, num_layers = 1, 0

    def __init__(self, flags):
        self.flags = [flag.name for flag in NetworkDefinitionCreationFlag if flags >> flag & 1]
        self.inputs, self.output = [], _Tensor(dtype=DataType.FLOAT)

    num_inputs = property(lambda self: len(self.inputs))

    def get_input(self, index):
        return self.inputs[index]

    def get_output(self, index):
        return self.output


class OnnxParser:
    num_errors = 1

    def __init__(self, network, logger):
        self._network = network

    def set_flag(self, flag):
        pass

    def parse_from_file(self, path):
        import onnx

        for value in onnx.load(path).graph.input:
            tensor = value.type.tensor_type
            integer = DataType.INT64 if _FROM_10 else DataType.INT32
            dtype = integer if tensor.elem_type == onnx.TensorProto.INT64 else DataType.FLOAT
            shape = [dim.dim_value or -1 for dim in tensor.shape.dim]
            self._network.inputs.append(_Tensor(name=value.name, shape=shape, dtype=dtype))
        return _FROM_10 or "EXPLICIT_BATCH" in self._network.flags

    def get_error(self, index):
        return "This version of TensorRT needs an explicit batch dimension."


class _Config:
    __slots__ = (
        *("flags", "workspace", "profile", "cache", "sources", "previews", "DLA_core"),
        *("avg_timing_iterations", "builder_optimization_level", "max_aux_streams"),
        *(["algorithm_selector"] if _BEFORE_11 else []),
        *("profiling_verbosity", "hardware_compatibility_level", "default_device_type"),
        *(["max_num_tactics"] if _VERSION >= (10, 4) else []),
    )

    def __init__(self):
        self.flags, self.profile, self.previews = ["TF32"], {}, []
        self.sources = 2 ** len(TacticSource) - 1

    def set_flag(self, flag):
        self.flags.append(flag.name)

    def clear_flag(self, flag):
        self.flags.remove(flag.name)

    def set_preview_feature(self, feature, enable):
        self.previews.append(feature.name)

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
        return _Cache(data)

    def set_timing_cache(self, cache, ignore_mismatch):
        self.cache = cache
        return cache.text.startswith("ptrt")

    def get_timing_cache(self):
        return self.cache


def _next_luck():
    if "STANDIN_BUILDS" not in os.environ:
        return {}
    path = Path(os.environ["STANDIN_BUILDS"])
    with path.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        first, *rest = json.load(file) or [{"tactic": 99}]
        path.write_text(json.dumps(rest))
    return first


def _select(selector, luck):
    """Every tactic is on offer. The builder takes its lucky one if the selector lets it."""
    tensor = SimpleNamespace(
        dtype=DataType.FLOAT, vectorized_dim=-1, components_per_element=-1, strides=(1,)
    )
    context = SimpleNamespace(name="conv", num_inputs=1, num_outputs=1)
    choices = [
        SimpleNamespace(
            algorithm_variant=SimpleNamespace(implementation=7, tactic=tactic),
            get_algorithm_io_info=lambda index: tensor,
        )
        for tactic in range(100)
    ]
    allowed = selector.select_algorithms(context, choices)
    if luck["tactic"] not in allowed and not (luck.get("leaks") or luck.get("misses")):
        luck = luck | {"tactic": allowed[0]}
    selector.report_algorithms([context], [choices[luck["tactic"]]])
    return luck


class Builder:
    num_DLA_cores = 2
    create_network, create_builder_config = _Network, _Config

    def __init__(self, logger):
        self._logger = logger

    def create_optimization_profile(self):
        shapes = {}
        return SimpleNamespace(shapes=shapes, set_shape=lambda n, *s: shapes.update({n: s}))

    def build_serialized_network(self, network, config):
        self._logger.log(ILogger.Severity.VERBOSE, "Timing tactics.")
        if getattr(config, "workspace", 1) == 0:
            self._logger.log(ILogger.Severity.ERROR, "Could not find any implementation.")
            return None
        luck = _next_luck()
        if luck.get("fails"):
            self._logger.log(ILogger.Severity.ERROR, "Out of luck.")
            return None
        cache, selector = (
            getattr(config, "cache", None),
            getattr(config, "algorithm_selector", None),
        )
        if luck.get("misses") and "ERROR_ON_TIMING_CACHE_MISS" in config.flags:
            self._logger.log(ILogger.Severity.ERROR, "Timing cache miss for conv.")
            return None
        if selector and luck:
            luck = _select(selector, luck)
        elif cache and "tactic" in luck and _FROM_10:
            holds = cache.luck and not (luck.get("leaks") or luck.get("misses"))
            luck = cache.luck = cache.luck if holds else luck
        plan = luck | {name: getattr(config, name, None) for name in config.__slots__}
        plan |= {"cache": cache and cache.text, "algorithm_selector": bool(selector)}
        inputs = {tensor.name: vars(tensor) for tensor in network.inputs}
        plan |= {"version": __version__, "network": network.flags, "inputs": inputs}
        return b"ftrt" + json.dumps(plan).encode()


class Runtime:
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
        return _Engine(plan)


class _Engine:
    num_optimization_profiles = 1

    def __init__(self, plan):
        self.plan = plan
        setattr(self, "device_memory_size" + "_v2" * (_VERSION >= (10, 1)), 2**20)
        self._tensors = plan["inputs"] | {"output": {"shape": [4], "dtype": 0}}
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

    def get_tensor_format(self, name, profile):
        return TensorFormat.LINEAR

    def is_shape_inference_io(self, name):
        return False

    def create_execution_context(self):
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
        text = json.dumps({"Layers": [layer if detailed else "conv"]})
        return SimpleNamespace(get_engine_information=lambda format: text)


class _Context:
    profiler, _rows = None, 1

    def __init__(self, engine):
        self.get_tensor_shape = self.get_tensor_strides = engine.get_tensor_shape
        self._plan = engine.plan
        self._milliseconds = engine.plan.get("ms", 0.5 if "FP16" in engine.plan["flags"] else 1.0)

    def set_input_shape(self, name, shape):
        self._rows = shape[0] if shape else 1
        return True

    def set_tensor_address(self, name, address):
        if name == "output":
            self._output = address
        return True

    def infer_shapes(self):
        return []

    def execute_async_v3(self, stream):
        spoils = driver.is_capturing(stream) and "STANDIN_NOT_CAPTURABLE" in os.environ
        gpu = driver.current
        driver.work(stream, None if spoils else self._milliseconds * gpu.get("slower", 1))
        if "tactic" in self._plan:
            value = 1 + self._plan["tactic"] * 2**-20 + self._plan.get("error", 0)
            value += gpu.get("error", 0)
            (ctypes.c_float * 4).from_address(self._output)[:] = [value] * 4
        if self.profiler and "STANDIN_SILENT_PROFILER" not in os.environ:
            for name, ms in (("conv", 0.5 * self._rows), ('{ForeignNode["x]}', 0.125)):
                self.profiler.report_layer_time(name, ms)
                self.profiler.report_layer_time(name, ms)
        return True
