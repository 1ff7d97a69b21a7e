"""Finding the source of a GPU's telemetry."""

from steadyrt.records.build import Device
from steadyrt.records.machine import is_jetson
from steadyrt.telemetry.jetson import open_jetson
from steadyrt.telemetry.nvml import open_nvml
from steadyrt.telemetry.protocol import Sensor


def open_sensor(device: Device) -> Sensor | None:
    """A Jetson's NVML, where it has one, reads no clocks."""
    if is_jetson(device.name) and (jetson := open_jetson()):
        return jetson
    return next(iter(open_nvml(device)), None) or open_jetson()


def open_all_sensors() -> list[Sensor]:
    jetson = open_jetson()
    sensors: list[Sensor] = [jetson] if jetson else []
    for sensor in open_nvml():
        if jetson and is_jetson(sensor.facts().name):
            sensor.close()
        else:
            sensors.append(sensor)
    return sensors
