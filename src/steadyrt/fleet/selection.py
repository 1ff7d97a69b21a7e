"""Checking the arguments of the commands that can spread over devices."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from steadyrt.commands.arguments import Inputs, to_list, to_path, to_request
from steadyrt.errors import InputError
from steadyrt.fleet.discovery import DeviceSelection
from steadyrt.fleet.job_spec import JobSpec
from steadyrt.formats.files import PathLike
from steadyrt.formats.lock_file import read_lock
from steadyrt.runner import lifecycle


def to_spread(
    devices: str | Sequence[int] | None, scheduler: str | None, options: Mapping[str, Any]
) -> DeviceSelection | None:
    if devices is None and scheduler is None:
        return None
    if options.get("device") is not None:
        raise InputError("--device is for one GPU of this machine. List the GPUs with --devices.")
    if scheduler is not None and not (isinstance(scheduler, str) and scheduler.strip()):
        raise InputError(
            f"--scheduler cannot be {scheduler!r}. Give its address, such as tcp://HOST:8786."
        )
    named = [str(one) for one in to_list(list(devices) if isinstance(devices, range) else devices)]
    if devices is None or named == ["all"]:
        return DeviceSelection(None, scheduler)
    if not named or not all(name.isdecimal() and len(name) < 5 for name in named):
        raise InputError(
            f"--devices cannot be {devices!r}. Give all, or GPUs as CUDA numbers them, such as 0,1."
        )
    return DeviceSelection(list(dict.fromkeys(map(int, named))), scheduler)


def to_brief(
    model: PathLike,
    options: Mapping[str, Any],
    inputs: Inputs | None,
    timeout: float | None,
    telemetry: bool,
    spread: DeviceSelection | None,
) -> JobSpec:
    """With a spread, this machine's own build in a lock does not matter."""
    if not spread or options.get("lock") is None:
        return JobSpec(to_request(model, options, inputs, timeout, telemetry))
    read_lock(path := to_path(options["lock"]))
    return JobSpec(
        to_request(model, {**options, "lock": None}, inputs, timeout, telemetry), str(path)
    )


def brief_files(brief: JobSpec) -> list[Path]:
    return [*lifecycle.input_files(brief.request), *([Path(brief.lock)] if brief.lock else [])]
