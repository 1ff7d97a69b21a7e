"""An NVML whose one GPU is held at 1,200 MHz by its power cap, and has no power sensor."""

import os
from types import SimpleNamespace

_USERS = int(os.environ.get("STANDIN_USERS", "0"))
NVML_CLOCK_SM, NVML_CLOCK_MEM, NVML_TEMPERATURE_GPU = 1, 2, 0


class NVMLError(Exception):
    pass


def _unsupported(*_):
    raise NVMLError


def _returns(value):
    return lambda *_: value


nvmlInit = nvmlShutdown = nvmlDeviceGetHandleByIndex = _returns(None)
nvmlDeviceGetCount = _returns(1)
nvmlSystemGetDriverVersion = _returns("550.1")
nvmlDeviceGetTemperature = _returns(71)
nvmlDeviceGetCurrentClocksThrottleReasons = _returns(0x4)
nvmlDeviceGetPowerUsage = nvmlDeviceGetCurrentClocksEventReasons = _unsupported
nvmlDeviceGetName = _returns("Stand-in GPU")
nvmlDeviceGetUUID = _returns("GPU-0")
nvmlDeviceGetMaxClockInfo = _returns(2000)
nvmlDeviceGetEnforcedPowerLimit = _returns(200_000)
nvmlDeviceGetPowerManagementDefaultLimit = _returns(300_000)
nvmlDeviceGetUtilizationRates = nvmlDeviceGetMemoryInfo = _unsupported
nvmlDeviceGetComputeRunningProcesses = _returns([SimpleNamespace(pid=1)] * _USERS)


def nvmlDeviceGetClockInfo(handle, which):
    return {NVML_CLOCK_SM: 1200, NVML_CLOCK_MEM: 6000}[which]
