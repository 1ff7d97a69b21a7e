"""The options of `steadyrt sweep`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from steadyrt.errors import InputError
from steadyrt.formats.files import path_name
from steadyrt.interface.config import TELEMETRY, ModelConfig
from steadyrt.interface.option_groups import (
    AccuracyLimits,
    AccuracyOptions,
    FleetOptions,
    gate_flag,
)
from steadyrt.interface.values import Percent, Seconds
from steadyrt.records.flag import REPEATABLE, Arguments, Flag, Value
from steadyrt.records.options import CentralMetric

if TYPE_CHECKING:
    from steadyrt.records.sweep import Sweep

_search = partial(Flag, panel="The search")
_Positive = Annotated[float, Meta(gt=0, le=1e12)]


def _to_models(given: Any) -> list[str]:
    if not given:
        raise InputError("Name at least one model. The first is the reference for accuracy.")
    return list(dict.fromkeys(map(path_name, given)))


def _to_grid(given: Any) -> Any:
    from steadyrt.search.grid import to_grid

    shared = {"seed", "provider_options", "device", "plugins", "dynamic_plugins", "build_cmd"}
    return to_grid(given, fixed=shared | {"timing_cache", "calibration_cache"})


class SweepConfig(ModelConfig, frozen=True, kw_only=True):
    """The options of `steadyrt.sweep`.

    If nothing meets the limits, it raises nothing: `best` is None. Errors are as in `bench`.
    """

    example = "fp32.onnx int8.onnx --grid batch=1,8,32 --max-p99 20 --min-cosine 0.98"
    common = "grid max_p99 min_cosine max_memory metric max_time shapes inputs json output html"

    models: Annotated[
        list[str],
        Value("MODEL", "the paths of models", _to_models),
        Arguments("The models to try. The first is the reference.", cli_type=REPEATABLE),
    ]
    grid: Annotated[
        dict[str, list[Any]],
        Value("NAME=A,B", "", _to_grid),
        _search("Try these values of an option or a named dimension.", cli_type=REPEATABLE),
    ] = {}
    max_p99: Annotated[
        _Positive | None,
        Value("MS", "milliseconds, above 0"),
        gate_flag("The limit for the 99th percentile of the latency."),
    ] = None
    max_memory: Annotated[
        _Positive | None,
        Value("MIB", "a size above 0"),
        gate_flag("The limit for a process's memory: the GPU's, if it uses one."),
    ] = None
    metric: Annotated[
        CentralMetric, Flag("What to optimise. Default: throughput, in items per second.")
    ] = "throughput"
    margin: Annotated[Percent, _search("Accept one that is this close to the best.")] = 0.01
    max_time: Annotated[Seconds, _search("The time for the race and the fresh runs.")] = 90.0
    run_time: Annotated[Seconds, _search("The length of each run in the race.")] = 0.4
    item_name: Annotated[str, Flag("What the output calls the items, as in sentences.")] = "items"
    batch_dimension: Annotated[
        str | None, Value("NAME"), Flag("The dimension in --grid that counts the items.")
    ] = None
    telemetry: Annotated[bool, TELEMETRY] = True
    accuracy: AccuracyOptions = AccuracyOptions()
    limits: AccuracyLimits = AccuracyLimits()
    fleet: FleetOptions = FleetOptions()

    def passed(self, result: "Sweep") -> bool:
        return result.best is not None
