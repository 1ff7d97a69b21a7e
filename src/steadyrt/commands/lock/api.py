"""The options of `steadyrt lock`."""

from functools import partial
from typing import Annotated, Any

from steadyrt.interface.config import METRIC, MODEL, TimedConfig
from steadyrt.interface.option_groups import (
    AccuracyLimits,
    AccuracyOptions,
    FleetOptions,
)
from steadyrt.interface.values import Count, File, ModelName, Percent, Seconds
from steadyrt.records.flag import REPEATABLE, Flag, Value
from steadyrt.records.options import CentralMetric

_search = partial(Flag, panel="The search")


def _to_grid(given: Any) -> Any:
    from steadyrt.formats.lock_file import MACHINE_OPTIONS
    from steadyrt.search.grid import to_grid

    shared = {"backend", "provider", "shapes", "batch", "seed", "provider_options"}
    return to_grid(given, fixed=shared | MACHINE_OPTIONS)


class LockConfig(TimedConfig, frozen=True, kw_only=True):
    """The options of `steadyrt.lock`.

    If nothing can be locked, it raises `MismatchError`. Other errors are as in `bench`.
    """

    example = "resnet50.onnx --lock resnet50.lock --fp16 --min-cosine 0.999"
    common = "lock builds tune update min_cosine replace backend shapes inputs fp16 json output"

    model: Annotated[ModelName, MODEL]
    lock: Annotated[File, Flag("The lock file to write, or to add this device to.")]
    replace: Annotated[
        bool, Flag("Overwrite a locked build even if its model, options or inputs differ.")
    ] = False
    update: Annotated[
        bool, Flag("For a changed model or library: keep the lock's choices, and search the rest.")
    ] = False
    builds: Annotated[
        Count | None,
        _search("Builds for each set of options. Default: 8, or 3 with --grid."),
    ] = None
    grid: Annotated[
        dict[str, list[Any]],
        Value("NAME=A,B", "", _to_grid),
        _search("Also try these values of an option, as in fp16=on,off.", cli_type=REPEATABLE),
    ] = {}
    metric: Annotated[CentralMetric | None, METRIC] = None
    margin: Annotated[Percent, _search("Accept a build that is this close to the fastest.")] = 0.005
    max_time: Annotated[Seconds, _search("The time limit for comparing the builds.")] = 300.0
    runs: Annotated[Count, _search("Fresh runs that measure the fastest build.")] = 6
    run_time: Annotated[Seconds, _search("The length of each run.")] = 0.4
    tune: Annotated[
        bool, _search("Then choose each kernel by the whole model's time. TensorRT and Inductor.")
    ] = False
    tune_time: Annotated[Seconds, _search("The time limit for the trials of --tune.")] = 300.0
    accuracy: AccuracyOptions = AccuracyOptions()
    limits: AccuracyLimits = AccuracyLimits()
    fleet: FleetOptions = FleetOptions()
