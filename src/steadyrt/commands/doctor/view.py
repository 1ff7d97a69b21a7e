"""The text of a `doctor` record."""

from collections.abc import Mapping

from steadyrt.records.checkup import BackendCheck, Checkup
from steadyrt.records.machine import GpuFacts
from steadyrt.render.document import Block, Facts, Section, Title, Topic
from steadyrt.render.numbers import duration, rounded
from steadyrt.render.text import counted


def sections(record: Checkup, most: int | None) -> list[Section]:
    environment = record.environment
    backends = [(check.name, _backend(check)) for check in record.backends]
    gpus = [
        ("GPU" if len(record.gpus) == 1 else f"GPU {index}", _gpu(gpu))
        for index, gpu in enumerate(record.gpus)
    ] or [("GPU", "none found through NVML or a Jetson's kernel")]
    machine = [*gpus, ("CPU", _cpu(record)), ("driver", environment.gpu_driver or "")]
    title = Title(f"steadyrt {environment.steadyrt}", [f"Python {environment.python}"])
    blocks = [Block(Topic.MACHINE, Facts(rows)) for rows in (backends, machine)]
    # A backend's problem is already shown beside its name.
    findings = [finding for finding in record.findings if finding.id != "backend-unusable"]
    return [Section([title], [_answer(record)], blocks, findings, names_sources=True)]


def _answer(record: Checkup) -> str:
    working = sum(check.works for check in record.backends)
    text = f"{working} of {len(record.backends)} backends work."
    if floor := record.noise_floor:
        text += (
            f" In {floor.seconds:g} s, this machine cannot measure differences under about "
            f"{rounded(floor.percent, 1 if floor.percent < 1 else 2)}%. That comes from comparing "
            f"{floor.model} on {floor.backend} with itself for {duration(floor.measured_s * 1e3)}."
        )
    return text


def _backend(check: BackendCheck) -> str:
    if check.works:
        return f"works: {check.version} on {check.device}"
    return f"{'cannot run' if check.installed else 'missing'}: {check.problem}"


def _gpu(gpu: GpuFacts) -> str:
    maximum = f", at most {gpu.max_mhz:.0f}" if gpu.max_mhz else ""
    values = {
        "{}": gpu.name,
        "{:.0f} MHz now" + maximum: gpu.gpu_mhz or None,
        "governor {}": gpu.governor,
        "power mode {}": gpu.power_mode,
        "power limit {:.0f} W": gpu.power_limit_w,
        "{:.0f} °C": gpu.temperature_c,
        "{:.0f}% busy": gpu.busy_percent,
        "processes on it: {}": gpu.processes,
    }
    return _format_known(values)


def _cpu(record: Checkup) -> str:
    environment, cpu, host = record.environment, record.cpu, record.host
    values = {
        "{}": environment.cpu,
        "{} available": environment.cpu_count and counted(environment.cpu_count, "core"),
        "{:.0f} MHz now": cpu.cpu_mhz,
        "governor {}": cpu.governor,
        "load {:.1f}": cpu.load,
        "{:.0f}% busy with other work": host.others_percent,
        "{:.1f}% steal time": host.steal_percent,
    }
    return _format_known(values) + ("; its clock cannot be read" if cpu.cpu_mhz is None else "")


def _format_known(values: Mapping[str, object]) -> str:
    """Put each value that is not None into its template."""
    return "; ".join(text.format(value) for text, value in values.items() if value is not None)
