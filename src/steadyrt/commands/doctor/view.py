"""A machine's fitness as text."""

from collections.abc import Mapping

from steadyrt.records.checkup import BackendCheck, Checkup
from steadyrt.records.machine import GpuFacts
from steadyrt.render.document import Block, Facts, Section, Title, Topic
from steadyrt.render.text import counted, duration, rounded


def sections(record: Checkup, most: int | None) -> list[Section]:
    gpus = [
        ("GPU" if len(record.gpus) == 1 else f"GPU {index}", _gpu(gpu))
        for index, gpu in enumerate(record.gpus)
    ]
    machine = [
        *(gpus or [("GPU", "none that NVML or a Jetson's kernel shows")]),
        ("CPU", _cpu(record)),
    ]
    environment = record.environment
    return [
        Section(
            [Title(f"steadyrt {environment.steadyrt}", [f"Python {environment.python}"])],
            [_answer(record)],
            [
                Block(
                    Topic.MACHINE, Facts((check.name, _backend(check)) for check in record.backends)
                ),
                Block(Topic.MACHINE, Facts([*machine, ("driver", environment.gpu_driver or "")])),
            ],
            # A backend's problem stands beside its name already.
            [finding for finding in record.findings if finding.id != "backend-unusable"],
            names_sources=True,
        )
    ]


def _answer(record: Checkup) -> str:
    working = sum(check.works for check in record.backends)
    text = f"{working} of {len(record.backends)} backends work."
    if floor := record.noise_floor:
        text += (
            f" Differences under about {rounded(floor.percent, 1 if floor.percent < 1 else 2)}% "
            f"cannot be seen here in {floor.seconds:g} s, going by {floor.model} on "
            f"{floor.backend} against itself for {duration(floor.measured_s * 1e3)}."
        )
    return text


def _backend(check: BackendCheck) -> str:
    if check.works:
        return f"works: {check.version} on {check.device}"
    return f"{'cannot run' if check.installed else 'missing'}: {check.problem}"


def _gpu(gpu: GpuFacts) -> str:
    parts = [gpu.name]
    if gpu.gpu_mhz:
        parts.append(
            f"{gpu.gpu_mhz:.0f} MHz now" + f", of {gpu.max_mhz or 0:.0f}" * bool(gpu.max_mhz)
        )
    known = {
        "governor {}": gpu.governor,
        "power mode {}": gpu.power_mode,
        "limit {:.0f} W": gpu.power_limit_w,
        "{:.0f} °C": gpu.temperature_c,
        "{:.0f}% busy": gpu.busy_percent,
        "processes on it: {}": gpu.processes,
    }
    return "; ".join(parts + _stated(known))


def _stated(forms: Mapping[str, object]) -> list[str]:
    return [form.format(value) for form, value in forms.items() if value is not None]


def _cpu(record: Checkup) -> str:
    environment, cpu, host = record.environment, record.cpu, record.host
    known = {
        "{}": environment.cpu,
        "{} to use": environment.cpu_count and counted(environment.cpu_count, "core"),
        "{:.0f} MHz now": cpu.cpu_mhz,
        "governor {}": cpu.governor,
        "load {:.1f}": cpu.load,
        "{:.0f}% busy with other work": host.others_percent,
        "{:.1f}% stolen": host.steal_percent,
    }
    return "; ".join(_stated(known) + ["its clock cannot be read"] * (cpu.cpu_mhz is None))
