"""The options of `steadyrt doctor`."""

from typing import Annotated

from steadyrt.interface.config import Config
from steadyrt.interface.values import ModelName, Seconds
from steadyrt.records.flag import Argument, Flag


class DoctorConfig(Config, frozen=True, kw_only=True):
    """The options of `steadyrt.doctor`.

    It changes nothing. To measure the noise, it compares `model`, or a demo, with itself.
    """

    example = "--no-noise"

    model: Annotated[ModelName | None, Argument("The model for the noise. Default: a demo.")] = None
    noise: Annotated[bool, Flag("Measure this machine's noise.")] = True
    max_time: Annotated[Seconds, Flag("The time for measuring the noise.")] = 15.0
