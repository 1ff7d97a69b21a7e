"""The options of `steadyrt variance`."""

from typing import Annotated

from steadyrt.interface.config import METRIC, MODEL, TELEMETRY, TimedConfig
from steadyrt.interface.option_groups import FleetOptions
from steadyrt.interface.values import Count, File, ModelName, Precision, Seconds
from steadyrt.records.flag import Flag
from steadyrt.records.options import CentralMetric


class VarianceConfig(TimedConfig, frozen=True, kw_only=True):
    """The options of `steadyrt.variance`.

    With `from_`, it reads the builds from a folder instead. Errors are as in `bench`.
    """

    example = "resnet50.onnx --fp16 --builds 6"
    common = "from_ builds runs metric backend shapes inputs fp16 cuda_graph json output html"

    model: Annotated[ModelName | None, MODEL] = None
    from_: Annotated[
        File | None,
        Flag("Read a folder for each build, with a timing file for each run.", metavar="DIR"),
    ] = None
    builds: Annotated[Count, Flag("Independent builds.")] = 8
    runs: Annotated[Count | None, Flag("Processes for each build. Default: 3.")] = None
    run_time: Annotated[Seconds | None, Flag("The length of each run.")] = None
    metric: Annotated[CentralMetric | None, METRIC] = None
    precision: Annotated[Precision, Flag("Say how many builds an interval this narrow needs.")] = (
        0.01
    )
    telemetry: Annotated[bool, TELEMETRY] = True
    fleet: FleetOptions = FleetOptions()
