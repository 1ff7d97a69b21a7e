"""The options of `steadyrt profile`."""

from collections.abc import Mapping
from typing import Annotated, Any

from steadyrt.formats import output_kinds
from steadyrt.interface.config import MODEL, TELEMETRY, ExportTrace, ModelConfig
from steadyrt.interface.declarations import to_shapes
from steadyrt.interface.values import Count, File, ModelName, Seconds
from steadyrt.records.flag import REPEATABLE, Flag, Value


def _to_shape_sets(given: Any) -> list[str]:
    return list(map(to_shapes, [given] if isinstance(given, str | Mapping) else given))


class ProfileConfig(ModelConfig, frozen=True, kw_only=True):
    """The options of `steadyrt.profile`.

    Without `at`, the shapes are `shapes`, or else the min, opt and max shapes. Errors are as in
    `bench`.
    """

    example = "bert.onnx --at ids:1x32 --at ids:8x128"
    common = "at depth runs export_profile backend shapes inputs fp16 lock json output html"

    model: Annotated[ModelName, MODEL]
    at: Annotated[
        list[str],
        Value("SPEC", "shapes", _to_shape_sets),
        Flag("A set of shapes to profile at. Default: min, opt and max.", cli_type=REPEATABLE),
    ] = []
    runs: Annotated[Count, Flag("The number of fresh processes.")] = 5
    run_time: Annotated[Seconds, Flag("The time per shape, with and without the profiler.")] = 0.5
    depth: Annotated[
        Count | None,
        Flag("Levels of modules to total by. Default: until no module has over half of the time."),
    ] = None
    export_profile: Annotated[
        File | None,
        Flag(
            "Write the profile as trtexec does. With several shapes: NAME.1.json and so on.",
            writes=output_kinds.PROFILE,
        ),
    ] = None
    export_trace: ExportTrace = None
    telemetry: Annotated[bool, TELEMETRY] = True
