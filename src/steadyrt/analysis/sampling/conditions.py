"""What a time depends on besides the model, and where builds or sides differ in that."""

from collections.abc import Callable, Mapping, Sequence

from steadyrt.records.bench import Environment
from steadyrt.records.file_run import FileRun, Setup

Named = Sequence[tuple[str, Mapping[str, str]]]
"""Conditions, each with the name of what met them."""
_NAMED = 3
_LOAD = ("threads", "concurrency", "rate")


def _switch(state: bool | None) -> str | None:
    return None if state is None else "on" if state else "off"


_OF_A_SETUP: dict[str, Callable[[Setup], object]] = {
    "data transfers": lambda setup: _switch(setup.transfers),
    "CUDA graph": lambda setup: _switch(setup.cuda_graph),
    "spin wait": lambda setup: _switch(setup.spin_wait),
    "pipelining": lambda setup: None if setup.expose_dma is None else _switch(not setup.expose_dma),
    "streams": lambda setup: setup.streams,
    "idle time": lambda setup: None if setup.idle_ms is None else f"{setup.idle_ms:g} ms",
    "rate": lambda setup: setup.rate,
    "device": lambda setup: setup.device,
    "input shapes": lambda setup: ",".join(sorted(setup.inputs.values())) or None,
    "implicit batch": lambda setup: setup.implicit_batch,
}


def _known(values: Mapping[str, object]) -> dict[str, str]:
    return {label: str(value) for label, value in values.items() if value is not None}


def run_conditions(setup: Setup) -> dict[str, str]:
    return _known({label: read(setup) for label, read in _OF_A_SETUP.items()})


def setup_conditions(setups: Sequence[Setup]) -> dict[str, str]:
    found: dict[str, set[str]] = {}
    for setup in setups:
        # Two libraries are a choice to compare; two versions of one are easily an accident.
        version = _known({f"{setup.library} version": setup.version})
        for label, value in (run_conditions(setup) | version).items():
            found.setdefault(label, set()).add(value)
    return {label: " and ".join(sorted(values)) for label, values in found.items()}


def load_conditions(runs: Sequence[FileRun]) -> dict[str, str]:
    """Return how another tool drove the model, where the runs agree on that."""
    known = [
        _known({"tool": run.tool, **{n: run.configuration.get(n) for n in _LOAD}}) for run in runs
    ]
    return known[0] if known and all(one == known[0] for one in known) else {}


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
    return _known(values)


def differing(conditions: Named) -> dict[str, dict[str, list[str]]]:
    """For each condition on which those that know it disagree, who met each of its values."""
    holders: dict[str, dict[str, list[str]]] = {}
    for name, known in conditions:
        for label, value in known.items():
            holders.setdefault(label, {}).setdefault(value, []).append(name)
    return {label: by_value for label, by_value in holders.items() if len(by_value) > 1}


def differences(conditions: Named) -> str:
    """The same in words. Empty where there are none."""
    return "; ".join(f"{label} ({_listed(by)})" for label, by in differing(conditions).items())


def _listed(by_value: dict[str, list[str]]) -> str:
    parts = []
    for value, names in list(by_value.items())[:_NAMED]:
        # A run that was joined from a log and a times file has both in its name.
        first, more = names[0].partition(" + ")[0], len(set(names)) - 1
        parts.append(f"{value} in {first} and {more} more" if more else f"{value} in {first}")
    others = len(by_value) - _NAMED
    if others > 0:
        parts.append("and one other" if others == 1 else f"and {others} others")
    return ", ".join(parts)
