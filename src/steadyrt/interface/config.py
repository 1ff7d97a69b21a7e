"""The base classes of the commands' configs, and single options that several commands have.

This module is imported for `--help`, so it imports NumPy only inside functions.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, ClassVar

from msgspec import Struct, field

from steadyrt.errors import InputError
from steadyrt.formats import output_kinds
from steadyrt.interface.declarations import declared
from steadyrt.interface.option_groups import ReadingOptions
from steadyrt.interface.values import CacheFile, EngineFile, File, Seconds
from steadyrt.records.flag import REPEATABLE, Argument, Flag, Value
from steadyrt.records.options import INPUTS, TENSORRT, Options, flags

MODEL = Argument(
    'An .onnx, .engine or .pt2 file, a PyTorch MODULE:FACTORY, a program as "cmd:./app ARGS", or '
    "one of demo:tiny, demo:cnn, demo:resnet50 and demo:encoder."
)
TELEMETRY = Flag("Read the GPU's clocks during the runs.")
METRIC = Flag("What to measure. Default: latency.")
stop_flag = partial(Flag, panel="When to stop")

Timeout = Annotated[Seconds | None, Flag("Kill a build or run that hangs for this long.")]
ExportTrace = Annotated[
    File | None, Flag("Write the queries and clocks for Perfetto.", writes=output_kinds.TRACE)
]
_built_file = partial(Flag, panel=TENSORRT, writes=output_kinds.ENGINE_OR_CACHE)
SaveEngine = Annotated[EngineFile | None, _built_file("Write the engine.")]
SaveTimingCache = Annotated[CacheFile | None, _built_file("Write the timing cache.")]


class Config(Struct, frozen=True, kw_only=True):
    """The checked options of one command. The methods say how it behaves on the command line."""

    output: Annotated[File | None, Flag("Save the record, with its raw samples.")] = None
    given: dict[str, Any] = {}
    """The keywords as the caller gave them."""

    example: ClassVar[str] = ""
    """What `--help` shows after `steadyrt COMMAND`."""
    common: ClassVar[str] = ""
    """The options that `--help` shows, in order. If there are none, it shows all."""
    record_kind: ClassVar[str] = ""
    """The kind of its record, if that is not the command's name."""
    takes_any_flag: ClassVar[bool] = False
    """Unknown flags are no error, and go to the command's argument."""

    def refuse_unused(self, names: Iterable[str], why: str) -> None:
        if given := [name for name in names if name in self.given]:
            raise InputError(f"{flags(given)} would have no effect: {why}.")

    @classmethod
    @contextmanager
    def on_command_line(cls, flags: dict[str, Any], as_json: bool) -> Iterator[None]:
        """Surround a call from the command line."""
        yield

    @classmethod
    def to_keywords(cls, flags: dict[str, Any]) -> dict[str, Any]:
        """Return the Python keywords for the command line's values."""
        return flags

    @classmethod
    def bisects(cls, flags: dict[str, Any]) -> bool:
        """Return whether the exit code is for `git bisect run`."""
        return "bisect" in flags

    def text(self, result: Any) -> str | None:
        """Return what to print in place of the record's text."""
        return None

    def passed(self, result: Any) -> bool | None:
        """Return whether the result passes, or None if that is undecided."""
        return True


def _to_sources(given: Any) -> Any:
    from steadyrt.formats.input_sources import to_sources

    return to_sources(given)


Inputs = Annotated[
    list[Any],
    Value("PATH", "paths, an array, or a dict of arrays or paths by name", _to_sources),
    Flag(
        "Input values: an .npy, .npz or raw file, a folder of them, NAME:PATH or NAME:NUMBERS.",
        INPUTS,
        cli_type=REPEATABLE,
    ),
]


class ModelConfig(Config, frozen=True, kw_only=True):
    """The options of a command that builds and runs a model."""

    options: Options = field(default_factory=Options)
    inputs: Inputs = []
    lock: Annotated[File | None, Flag("Use the build that this lock holds.")] = None
    timeout: Timeout = None


class TimedConfig(ModelConfig, frozen=True, kw_only=True):
    """The options of a command that times a model, or reads the times of a program or file."""

    reading: ReadingOptions = ReadingOptions()


MODEL_OPTIONS = declared(ModelConfig).keys() - declared(Config).keys()
