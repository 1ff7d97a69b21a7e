"""Importing TensorRT, loading plugins, and keeping its log."""

import ctypes
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from steadyrt.backends.protocol import NotInstalled, Unusable
from steadyrt.backends.tensorrt.dialect import Dialect
from steadyrt.errors import InputError
from steadyrt.records.options import Options

_LETTERS = {"INTERNAL_ERROR": "E", "ERROR": "E", "WARNING": "W", "INFO": "I", "VERBOSE": "V"}


class Library:
    def __init__(self, rtx_only: bool, keeps_log: bool = True) -> None:
        """Without `keeps_log`, warnings go to stderr, as an application expects."""
        names = ["tensorrt_rtx"] if rtx_only else ["tensorrt", "tensorrt_rtx"]
        name = next((name for name in names if find_spec(name)), None)
        if name is None:
            raise NotInstalled(
                f"TensorRT{'-RTX' * rtx_only} is not installed. "
                f"Install it with: pip install {names[0].replace('_', '-')} cuda-bindings"
            )
        try:
            self.trt: Any = import_module(name)
            self.dialect = Dialect(name == "tensorrt_rtx", self.trt.__version__)
        except (ImportError, OSError, AttributeError) as error:
            raise Unusable(
                f"{name} is installed but cannot be imported: {error}. Install it again with: "
                f"pip install --force-reinstall {name.replace('_', '-')}"
            ) from error
        self.log: list[tuple[str, str]] = []
        """Each message, with trtexec's letter for its severity."""
        self.logger = _logger(self.trt, self.log.append if keeps_log else _print_warning)

    def load_plugins(self, options: Options) -> None:
        self.trt.init_libnvinfer_plugins(self.logger, "")
        for path in options.plugins:
            try:
                ctypes.CDLL(_located(path), mode=ctypes.RTLD_GLOBAL)
            except OSError as error:
                raise InputError(f"Cannot load the plugin library {path}: {error}") from error
        for path in options.dynamic_plugins:
            if not self.trt.get_plugin_registry().load_library(_located(path)):
                raise InputError(f"Cannot load the plugin library {path}. {self.errors()}")

    def errors(self) -> str:
        """The first errors logged; later ones only follow from them."""
        errors = list(dict.fromkeys(text for letter, text in self.log if letter == "E"))
        return f"It said: {' '.join(errors[:2])}" if errors else "It logged no error."


def _located(path: str) -> str:
    """The loader searches for a bare name, and never in the current folder."""
    return str(Path(path).resolve()) if Path(path).exists() else path


def _print_warning(entry: tuple[str, str]) -> None:
    """TensorRT's own Python logger would write to stdout, among the application's output."""
    letter, message = entry
    if letter in "EW":
        print(f"[TRT] [{letter}] {message}", file=sys.stderr)


def _logger(trt: Any, take: Callable[[tuple[str, str]], None]) -> Any:
    class Logger(trt.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)

        def log(self, severity: Any, message: str) -> None:
            take((_LETTERS[severity.name], message.strip()))

    return Logger()
