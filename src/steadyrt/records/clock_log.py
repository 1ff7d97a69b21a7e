"""A log of one GPU's state."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from steadyrt.records.columns import Telemetry
from steadyrt.records.figures import Summary
from steadyrt.records.run import GpuState

ClockFormat = Literal["tegrastats", "nvidia-smi", "dmon", "jtop", "table"]


class ClockLog(Struct, kw_only=True):
    source: str
    format: ClockFormat
    device: str | None = None
    gpu: str | None = None
    """Its index or id, in a file of several."""
    columns: list[str] = []
    """The columns that were read, if the file is not from a known tool."""
    samples: int
    samples_with_gpu_mhz: int = 0
    gpu_mhz: Summary | None = None
    """Over all readings, of the first GPC that is on."""
    all_clocks_mhz: tuple[float, float] | None = None
    """The lowest and highest clock of any GPC that is on."""
    busy_samples: int | None = None
    busy: GpuState | None = None
    started: datetime | None = None
    """The time at which `readings.time_ms` is 0. Without timestamps, those times are NaN."""
    time_is_utc: bool = False
    time_step_ms: float = 0.0
    """How much later than its timestamp a reading may be."""
    lined_up_with: list[str] = []
    readings: Telemetry | None = None
