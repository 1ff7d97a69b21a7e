"""Runs each sample of a build once in a fresh process, for its outputs and its memory."""

from contextlib import closing
from functools import partial
from typing import NamedTuple

from steadyrt.records.build import Device
from steadyrt.records.columns import Tensors
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.built_program import BuiltProgram
from steadyrt.runner.worker_context import WorkerContext, in_fresh_process
from steadyrt.telemetry.host import peak_bytes
from steadyrt.telemetry.sensors import open_sensor


class BuildOutputs(NamedTuple):
    outputs: list[Tensors]
    """For each sample."""
    precision: str
    memory_bytes: float | None = None
    """What the process took: of the GPU's memory if it used a GPU, and else of the host's."""


def read_outputs(built: BuiltModel) -> BuildOutputs:
    if isinstance(built, BuiltProgram):
        outputs = built.first_outputs or built.outputs()
        return BuildOutputs([outputs], built.backend.describe_outputs(built.build).precision)
    device = built.build.device
    before = _gpu_bytes(device) if device else 0
    found = in_fresh_process(built, "The run for the outputs", partial(_job, device))
    if before is None or found.memory_bytes is None or found.memory_bytes <= before:
        return found._replace(memory_bytes=None)
    return found._replace(memory_bytes=found.memory_bytes - before)


def _job(device: Device | None, context: WorkerContext) -> BuildOutputs:
    probe, samples = context.backend.probe(), context.samples
    outputs = [probe.run(samples[index]) for index in context.repeat(len(samples))]
    # This comes before the survey, which reads the model again.
    memory_bytes = _gpu_bytes(device) if device else peak_bytes()
    return BuildOutputs(outputs, context.backend.survey(samples[0]).precision, memory_bytes)


def _gpu_bytes(device: Device) -> int | None:
    """Return the memory that all processes use. In a container, NVML cannot tell them apart."""
    if not (sensor := open_sensor(device)):
        return None
    with closing(sensor):
        return sensor.used_bytes()
