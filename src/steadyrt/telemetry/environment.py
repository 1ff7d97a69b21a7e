"""Describes the machine and the settings that a measurement depends on."""

import os
import platform
import re

from steadyrt._version import __version__
from steadyrt.cores import usable_cores
from steadyrt.records.bench import Environment
from steadyrt.telemetry import sysfs
from steadyrt.telemetry.sensors import Sensor

# Only these are recorded, since records get shared and other variables may contain secrets.
_VARIABLES = (
    *("CUDA_DEVICE_MAX_CONNECTIONS", "CUDA_LAUNCH_BLOCKING", "CUDA_MODULE_LOADING"),
    *("CUDA_VISIBLE_DEVICES", "NVIDIA_TF32_OVERRIDE", "OMP_NUM_THREADS", "OMP_WAIT_POLICY"),
)


def describe_environment(sensor: Sensor | None = None) -> Environment:
    return Environment(
        steadyrt=__version__,
        python=platform.python_version(),
        platform=platform.platform(),
        cpu=_cpu_name(),
        cpu_count=len(usable_cores()),
        gpu_driver=sensor.driver_version if sensor else None,
        power_mode=sensor.facts().power_mode if sensor else None,
        variables={name: os.environ[name] for name in _VARIABLES if name in os.environ},
    )


def _cpu_name() -> str | None:
    found = re.search(r"^model name\s*: (.+)", sysfs.text("proc/cpuinfo") or "", re.MULTILINE)
    if found and found[1] != "unknown":
        return found[1].strip()
    return platform.processor() or platform.machine() or None
