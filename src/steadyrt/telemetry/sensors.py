"""Finds the sensor of a GPU."""

import re

from steadyrt.records.build import Device
from steadyrt.records.machine import is_jetson
from steadyrt.telemetry.jetson import open_jetson
from steadyrt.telemetry.nvml import open_nvml
from steadyrt.telemetry.protocol import Sensor


def open_sensor(device: Device) -> Sensor | None:
    # A Jetson's NVML, if it has one, reads no clocks.
    if is_jetson(device.name) and (jetson := open_jetson()):
        return jetson
    sensor = next(iter(open_nvml(device)), None) or open_jetson()
    # An added backend gives only a name, and its device need not be this machine's NVIDIA GPU.
    by_cuda = device.uuid or device.compute_capability or re.fullmatch(r"GPU \d+", device.name)
    if sensor and not by_cuda and sensor.facts().name != device.name:
        sensor.close()
        return None
    return sensor


def open_all_sensors() -> list[Sensor]:
    jetson = open_jetson()
    sensors: list[Sensor] = [jetson] if jetson else []
    for sensor in open_nvml():
        if jetson and is_jetson(sensor.facts().name):
            sensor.close()
        else:
            sensors.append(sensor)
    return sensors
