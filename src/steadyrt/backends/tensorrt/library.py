"""TensorRT's Python bindings: importing them, their log, their types, and their callbacks."""

import ctypes
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from steadyrt.backends.protocol import BackendUnavailable, NotInstalled
from steadyrt.backends.tensorrt.dialect import Dialect
from steadyrt.errors import InputError
from steadyrt.formats.files import library_path
from steadyrt.records.options import Options

_LETTERS = {"INTERNAL_ERROR": "E", "ERROR": "E", "WARNING": "W", "INFO": "I", "VERBOSE": "V"}
_NUMPY_NAMES = {
    "FLOAT": "float32",
    "HALF": "float16",
    "BF16": "bfloat16",
    "FP8": "float8_e4m3fn",
    "INT8": "int8",
    "UINT8": "uint8",
    "INT32": "int32",
    "INT64": "int64",
    "BOOL": "bool",
}
_TRTEXEC_NAMES = {"FP32": "FLOAT", "FP16": "HALF", "CHW": "LINEAR"}


class Library:
    def __init__(self, rtx_only: bool, keeps_log: bool) -> None:
        """Without `keeps_log`, warnings go to stderr, as an application expects."""
        names = ["tensorrt_rtx"] if rtx_only else ["tensorrt", "tensorrt_rtx"]
        name = next((name for name in names if find_spec(name)), None)
        if name is None:
            raise NotInstalled(
                f"{'TensorRT-RTX' if rtx_only else 'TensorRT'} is not installed. "
                f"Install it with: pip install {names[0].replace('_', '-')} cuda-bindings"
            )
        try:
            self.trt: Any = import_module(name)
            self.dialect = Dialect(name == "tensorrt_rtx", self.trt.__version__)
        except (ImportError, OSError, AttributeError) as error:
            raise BackendUnavailable(
                f"{name} is installed but cannot be imported: {error}. Install it again with: "
                f"pip install --force-reinstall {name.replace('_', '-')}"
            ) from error
        log: list[tuple[str, str]] = []

        def on_message(severity: Any, message: str) -> None:
            letter = _LETTERS[severity.name]
            if keeps_log:
                log.append((letter, message.strip()))
            elif letter in "EW":
                # TensorRT's own Python logger would write to the application's stdout.
                print(f"[TRT] [{letter}] {message.strip()}", file=sys.stderr)

        self.logger = implement(self.trt.ILogger, log=on_message)
        self.log = log
        """Each message, with trtexec's letter for its severity."""

    def load_plugins(self, options: Options) -> None:
        self.trt.init_libnvinfer_plugins(self.logger, "")
        for path in options.plugins:
            try:
                ctypes.CDLL(library_path(path), mode=ctypes.RTLD_GLOBAL)
            except OSError as error:
                raise InputError(f"Cannot load the plugin library {path}: {error}") from error
        for path in options.dynamic_plugins:
            if not self.trt.get_plugin_registry().load_library(library_path(path)):
                raise InputError(f"Cannot load the plugin library {path}. {self.errors()}")

    def errors(self) -> str:
        """Return a sentence with the first logged errors. Later ones only follow from them."""
        errors = list(dict.fromkeys(text for letter, text in self.log if letter == "E"))
        return f"It logged: {' '.join(errors[:2])}" if errors else "It logged no error."

    def parse_formats(self, text: str | None, count: int) -> list[tuple[Any, int]]:
        """Parse trtexec's `fp16:chw,int8:chw4+chw32` into a type and a layout mask per tensor."""
        if not text:
            return []

        def member(enum: Any, name: str) -> Any:
            try:
                return enum.__members__[_TRTEXEC_NAMES.get(name, name)]
            except KeyError:
                raise InputError(
                    f"Cannot read {name.lower()!r} in the formats {text!r}. Write TYPE:LAYOUT, as "
                    "in fp16:chw."
                ) from None

        formats = []
        for entry in text.upper().split(","):
            dtype, _, layouts = entry.rpartition(":")
            mask = sum(1 << int(member(self.trt.TensorFormat, n)) for n in set(layouts.split("+")))
            formats.append((member(self.trt.DataType, dtype) if dtype else None, mask))
        if len(formats) not in (1, count):
            raise InputError(f"{text!r} has {len(formats)} formats for {count} tensors.")
        return formats * count if len(formats) == 1 else formats


def implement(interface: Any, **methods: Callable[..., Any]) -> Any:
    """Return an instance of a TensorRT callback interface. Its methods take no `self`."""
    namespace = {name: staticmethod(method) for name, method in methods.items()}
    return type(interface)(interface.__name__, (interface,), namespace)()


def numpy_name(dtype: Any) -> str:
    if dtype.name not in _NUMPY_NAMES:
        raise InputError(f"steadyrt cannot handle inputs or outputs of type {dtype.name}.")
    return _NUMPY_NAMES[dtype.name]


def layers_of(network: Any) -> list[Any]:
    return [network.get_layer(index) for index in range(network.num_layers)]


def inputs_of(network_or_layer: Any) -> list[Any]:
    return [network_or_layer.get_input(index) for index in range(network_or_layer.num_inputs)]


def outputs_of(network_or_layer: Any) -> list[Any]:
    return [network_or_layer.get_output(index) for index in range(network_or_layer.num_outputs)]


def results_of(network: Any) -> list[Any]:
    """Return every tensor that a layer writes, without the optional outputs that are absent."""
    return [t for layer in layers_of(network) for t in outputs_of(layer) if t is not None]
