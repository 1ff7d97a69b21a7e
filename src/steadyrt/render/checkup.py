"""A machine's fitness as text."""

from steadyrt.records.checkup import BackendCheck, Checkup
from steadyrt.records.machine import GpuFacts
from steadyrt.render.text import Block, counted, duration, finding_block, labelled, rounded, wrap


def checkup_blocks(record: Checkup) -> list[Block]:
    gpus = [
        ("GPU" if len(record.gpus) == 1 else f"GPU {index}", _gpu(gpu))
        for index, gpu in enumerate(record.gpus)
    ]
    machine = [
        *(gpus or [("GPU", "none that NVML or a Jetson's kernel shows")]),
        ("CPU", _cpu(record)),
    ]
    return [
        wrap(f"steadyrt {record.environment.steadyrt}   Python {record.environment.python}"),
        wrap(_answer(record), "  "),
        [line for check in record.backends for line in _backend(check)],
        labelled([*machine, ("driver", record.environment.gpu_driver or "")]),
        # A backend's problem stands beside its name already.
        *(finding_block(f, True) for f in record.findings if f.id != "backend-unusable"),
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


def _backend(check: BackendCheck) -> Block:
    text = f"works: {check.version} on {check.device}"
    if not check.works:
        text = f"{'cannot run' if check.installed else 'missing'}: {check.problem}"
    label = f"  {check.name:<11} "
    return wrap(text, label, " " * 14)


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
    return "; ".join(
        parts + [form.format(value) for form, value in known.items() if value is not None]
    )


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
    parts = [form.format(value) for form, value in known.items() if value is not None]
    return "; ".join(parts + ["its clock cannot be read"] * (cpu.cpu_mhz is None))
