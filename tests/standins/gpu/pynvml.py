"""An NVML whose one GPU is held at 1,200 MHz by its power cap, and has no power sensor."""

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


def nvmlDeviceGetClockInfo(handle, which):
    return {NVML_CLOCK_SM: 1200, NVML_CLOCK_MEM: 6000}[which]
