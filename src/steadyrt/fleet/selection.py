"""Checking the arguments of the commands that can spread over devices."""

from pathlib import Path

from steadyrt.errors import InputError
from steadyrt.fleet.discovery import DeviceSelection
from steadyrt.fleet.job_spec import JobSpec
from steadyrt.formats.lock_file import read_lock
from steadyrt.interface.config import FLEET_OPTIONS, FleetOptions, ModelConfig
from steadyrt.runner import lifecycle


def to_spread(config: ModelConfig, fleet: FleetOptions) -> DeviceSelection | None:
    if not config.given.keys() & FLEET_OPTIONS:
        return None
    if config.options.device is not None:
        raise InputError("--device is for one GPU of this machine. List the GPUs with --devices.")
    return DeviceSelection(fleet.devices, fleet.scheduler)


def to_brief(
    model: str, config: ModelConfig, telemetry: bool, spread: DeviceSelection | None
) -> JobSpec:
    """With a spread, this machine's own build in a lock does not matter."""
    if not (spread and config.lock):
        return JobSpec(lifecycle.to_request(model, config, telemetry=telemetry))
    read_lock(config.lock)
    return JobSpec(lifecycle.free_request(model, config, telemetry=telemetry), str(config.lock))


def brief_files(brief: JobSpec) -> list[Path]:
    return [*lifecycle.input_files(brief.request), *([Path(brief.lock)] if brief.lock else [])]
