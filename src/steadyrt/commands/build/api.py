"""The options of `steadyrt build`."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import field

from steadyrt.interface.config import MODEL, ModelConfig, SaveEngine, SaveTimingCache
from steadyrt.interface.declarations import Only
from steadyrt.interface.values import File, ModelName, to_path
from steadyrt.records.flag import Flag, Value
from steadyrt.records.options import PROGRAM_OPTIONS, Options


class BuildConfig(ModelConfig, frozen=True, kw_only=True):
    """The options of `steadyrt.build`.

    With `load`, the result's `engine`, `session` or `module` is that build, ready in this process.
    A rebuild that is not the locked build raises `MismatchError`. Other errors are as in `bench`.
    """

    example = "resnet50.onnx --lock resnet50.lock --save-engine resnet50.engine"

    model: Annotated[ModelName, MODEL]
    lock: Annotated[File, Flag("The file that steadyrt lock wrote.")]
    options: Annotated[
        Options,
        Only(("backend", "provider", "device", "plugins", "dynamic_plugins", *PROGRAM_OPTIONS)),
    ] = field(default_factory=Options)
    export: Annotated[
        Path | None,
        Value("DIR", "a path", to_path),
        Flag("Write what production loads, with a probe to check it."),
    ] = None
    save_engine: SaveEngine = None
    save_timing_cache: SaveTimingCache = None
    load: Annotated[bool, Flag("")] = True

    @classmethod
    def to_keywords(cls, flags: dict[str, Any]) -> dict[str, Any]:
        return flags | {"load": False}
