"""What a time depends on besides the model, and where builds or sides differ in that."""

from collections.abc import Mapping, Sequence

from steadyrt.analysis.explain.comparability import CONDITIONS
from steadyrt.records.bench import Environment
from steadyrt.records.file_run import Setup

_NAMED = 3


def setup_conditions(setups: Sequence[Setup]) -> dict[str, str]:
    found: dict[str, set[str]] = {}
    for setup in setups:
        values = {label: read(setup) for label, read in CONDITIONS.items()}
        # Two libraries are a choice to compare; two versions of one are easily an accident.
        values[f"{setup.library} version"] = setup.version
        for label, value in values.items():
            if value is not None:
                found.setdefault(label, set()).add(str(value))
    return {label: " and ".join(sorted(values)) for label, values in found.items()}


def machine_conditions(environment: Environment) -> dict[str, str]:
    variables = " ".join(f"{name}={value}" for name, value in environment.variables.items())
    values = {
        "CPU": environment.cpu,
        "cores": environment.cpu_count,
        "system": environment.platform,
        "driver": environment.gpu_driver,
        "power mode": environment.power_mode,
        "variables": variables or "none",
    }
    return {label: str(value) for label, value in values.items() if value is not None}


def differences(conditions: Sequence[tuple[str, Mapping[str, str]]]) -> str:
    """Empty where all that know a condition agree on it."""
    holders: dict[str, dict[str, str]] = {}
    for name, known in conditions:
        for label, value in known.items():
            holders.setdefault(label, {}).setdefault(value, name)
    return "; ".join(
        f"{label} ({', '.join(f'{value} in {name}' for value, name in [*by.items()][:_NAMED])})"
        for label, by in holders.items()
        if len(by) > 1
    )
