"""Describes what was measured, where and how, for titles and lines of details."""

import shlex
from collections.abc import Sequence
from pathlib import PurePath
from statistics import mean, median

from steadyrt.formats.shapes import format_shape
from steadyrt.records.build import Build, Loop
from steadyrt.records.file_run import Setup
from steadyrt.records.locking import Rebuild
from steadyrt.records.options import Options
from steadyrt.records.run import GpuState
from steadyrt.records.sampling import SampledBuild
from steadyrt.render.document import Title
from steadyrt.render.numbers import duration, rounded, whole_range
from steadyrt.render.text import counted, joined


def short_name(model: str) -> str:
    """Return a model's name without its folder. A command stays as it is."""
    return model if model.startswith("cmd:") else PurePath(model).name


def model_title(name: str, build: Build, options: Options | None) -> Title:
    return Title(short_name(name), [*describe_library(build, options), *assumed_batch(build)])


def assumed_batch(build: Build) -> list[str]:
    assumed = any(given.batch_axis is not None for given in build.inputs)
    return ["batch 1 (assumed)"] if assumed else []


def describe_library(build: Build, options: Options | None) -> tuple[str, str]:
    """Return a description of the library, and one of its device."""
    if build.is_program:
        return "", build.device.name if build.device else ""
    library = f"{build.library} {build.library_version}"
    if build.provider not in (None, "cpu"):
        library += f" ({build.provider} provider)"
    if build.mode:
        library += f" ({build.mode})"
    if build.device or options is None:
        return library, build.device.name if build.device else "CPU"
    threads = counted(options.threads, "thread") if options.threads else "default threads"
    return library, f"CPU, {threads}"


def describe_runtime(sampled: SampledBuild, options: Options | None) -> Sequence[str]:
    if sampled.build:
        return [*describe_library(sampled.build, options), *assumed_batch(sampled.build)]
    setup = next((run.read.setup for run in sampled.runs if run.read), Setup())
    return list(filter(None, (joined(setup.library, setup.version, separator=" "), setup.device)))


def describe_loop(build: Build) -> str:
    if build.loop.cuda_graph is None:
        return ""
    return f"{describe_switches(build.loop)}, {counted(build.loop.streams, 'stream')}"


def describe_switches(loop: Loop | Setup) -> str:
    states = {
        "CUDA graph": loop.cuda_graph,
        "transfers": loop.transfers,
        "spin wait": loop.spin_wait,
    }
    known = {name: on for name, on in states.items() if on is not None}
    return ", ".join(f"{name} {'on' if on else 'off'}" for name, on in known.items())


def describe_build(build: Build) -> str:
    parts = []
    if build.precisions:
        tf32 = " (TF32 allowed)" if build.tf32 and "fp32" in build.precisions else ""
        parts.append(f"layers by precision: {describe_precisions(build.precisions)}{tf32}")
    if build.engine_bytes:
        parts.append(f"{rounded(build.engine_bytes / 2**20)} MiB")
    if build.trtexec_flags:
        parts.append(f"trtexec {shlex.join(build.trtexec_flags)}")
    if build.lock:
        parts.append(f"built from {build.lock}")
    if build.build_s is not None:
        parts.append(f"built in {duration(build.build_s * 1e3)}")
    return "; ".join(parts)


def describe_precisions(counts: dict[str, int] | None) -> str:
    return ", ".join(f"{count} {name.upper()}" for name, count in (counts or {}).items())


def describe_inputs(build: Build) -> list[str]:
    lines = []
    for given in build.inputs:
        shapes = format_shape(given.shapes[0])
        if len(given.shapes) > 1:
            shapes += f" to {format_shape(given.shapes[-1])}"
        several = f", {given.samples} samples" if given.samples > 1 else ""
        tensor = joined(given.name, shapes, given.dtype, separator=" ")
        lines.append(f"{tensor}: {given.source}{several}")
    return lines


def describe_gpu(states: list[GpuState]) -> str:
    parts = []
    if clocks := [state.gpu_mhz for state in states if state.gpu_mhz]:
        low, high = min(clock.min for clock in clocks), max(clock.max for clock in clocks)
        parts.append(f"{whole_range(low, high)} MHz")
    if powers := [state.power_w.mean for state in states if state.power_w]:
        parts.append(f"{mean(powers):.0f} W")
    if temperatures := [state.temperature_c.median for state in states if state.temperature_c]:
        parts.append(f"{median(temperatures):.0f} °C")
    return ", ".join(parts)


def describe_verification(record: Rebuild, article: str) -> str:
    checks = {
        "tactics": record.same_tactics,
        "output bits": record.same_bits,
        "outputs in the six digits that trtexec prints": record.same_digits,
    }
    if record.verified and record.changed:
        checks["tactics, except for kernels that TensorRT cannot lock"] = True
    if not (same := [name for name, is_same in checks.items() if is_same]):
        return f"{article} rebuild from the lock has the same tactics where the library lists them."
    text = f"{article} rebuild from the lock has the same {' and '.join(same)}."
    if record.shapes:
        text += f" The bits were compared at these shapes: {'; '.join(record.shapes)}."
    if record.same_tactics is None and (record.build.layer_info or record.build.layers):
        text += " The library lists only some tactics, and none of those has changed."
    if record.same_cache:
        text += " The program left its cache unchanged."
    return text


def describe_pinning(record: Rebuild) -> str:
    timed = f"; {counted(record.timed, 'kernel')} timed" if record.timed is not None else ""
    return record.means + timed
