"""What a time depends on besides the build, and where runs or builds differ in that."""

import posixpath
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from steadyrt.errors import InputError
from steadyrt.records.bench import Environment
from steadyrt.records.file_run import FileRun, Setup
from steadyrt.records.finding import first_names

NamedConditions = Sequence[tuple[str, Mapping[str, str]]]
"""The names of runs or builds, each with its conditions."""
_LISTED_VALUES = 3
_LOAD = ("threads", "concurrency", "rate")
_PRECISION_FLAGS = ("best", "bf16", "fp16", "fp8", "int4", "int8", "noTF32", "stronglyTyped")


def _on_off(state: bool | None) -> str | None:
    return None if state is None else "on" if state else "off"


def _known(values: Mapping[str, object]) -> dict[str, str]:
    return {label: str(value) for label, value in values.items() if value is not None}


def run_conditions(setup: Setup) -> dict[str, str]:
    values = {
        "data transfers": _on_off(setup.transfers),
        "CUDA graph": _on_off(setup.cuda_graph),
        "spin wait": _on_off(setup.spin_wait),
        "pipelining": None if setup.expose_dma is None else _on_off(not setup.expose_dma),
        "streams": setup.streams,
        "idle time": None if setup.idle_ms is None else f"{setup.idle_ms:g} ms",
        "rate": setup.rate,
        "device": setup.device,
        "input shapes": ",".join(sorted(setup.inputs.values())) or None,
        "implicit batch": setup.implicit_batch,
    }
    return _known(values)


def _setup_conditions(setups: Sequence[Setup]) -> dict[str, str]:
    found: dict[str, set[str]] = {}
    for setup in setups:
        # Users compare two libraries on purpose, but two versions of one often by accident.
        version = _known({f"{setup.library} version": setup.version})
        for label, value in (run_conditions(setup) | version).items():
            found.setdefault(label, set()).add(value)
    return {label: " and ".join(sorted(values)) for label, values in found.items()}


def file_conditions(runs: Sequence[FileRun]) -> dict[str, str]:
    """Return the runs' setups, and the load that another tool applied if they agree on it."""
    loads = [_known({"tool": r.tool, **{n: r.configuration.get(n) for n in _LOAD}}) for r in runs]
    load = loads[0] if loads and all(one == loads[0] for one in loads) else {}
    return _setup_conditions([run.setup for run in runs]) | load


def measured_conditions(setup: Setup, environment: Environment) -> dict[str, str]:
    variables = " ".join(f"{name}={value}" for name, value in environment.variables.items())
    values = {
        "CPU": environment.cpu,
        "cores": environment.cpu_count,
        "system": environment.platform,
        "driver": environment.gpu_driver,
        "power mode": environment.power_mode,
        "variables": variables or "none",
    }
    return _setup_conditions([setup]) | _known(values)


def workload(run: FileRun) -> dict[str, str]:
    """Return the conditions of a run's work and loop, as far as its files give them."""
    known, flags = run_conditions(run.setup), run.setup.flags
    known |= run.configuration | ({"tool": run.tool} if run.tool else {})
    if "onnx" in flags and "loadEngine" not in flags:
        asked = " ".join(f"--{flag}" for flag in _PRECISION_FLAGS if flag in flags)
        known |= {"model": _path(flags["onnx"]).name, "precision flags": asked or "none"}
    return known


def engine_files(runs: Sequence[FileRun]) -> list[str | None]:
    """Return the engine file that each run loaded or saved, with one spelling for each file."""
    given = (run.setup.flags.get("loadEngine") or run.setup.flags.get("saveEngine") for run in runs)
    paths = [_path(text) if text else None for text in given]
    distinct = set(filter(None, paths))

    def longest_spelling(path: PurePosixPath) -> str:
        longer = [o for o in distinct if o != path and o.parts[-len(path.parts) :] == path.parts]
        return str(longer[0] if len(longer) == 1 else path)

    return [longest_spelling(path) if path else None for path in paths]


def _path(text: str) -> PurePosixPath:
    return PurePosixPath(posixpath.normpath(text.replace("\\", "/")))


def differing(conditions: NamedConditions) -> dict[str, dict[str, list[str]]]:
    """Return each condition that has several values, with the names that have each value."""
    names: dict[str, dict[str, list[str]]] = {}
    for name, known in conditions:
        for label, value in known.items():
            names.setdefault(label, {}).setdefault(value, []).append(name)
    return {label: by_value for label, by_value in names.items() if len(by_value) > 1}


def differences(conditions: NamedConditions) -> str:
    """Describe the conditions that differ. The text is empty if none does."""
    return "; ".join(f"{label} ({_listed(by)})" for label, by in differing(conditions).items())


def _listed(by_value: dict[str, list[str]]) -> str:
    parts = []
    for value, names in list(by_value.items())[:_LISTED_VALUES]:
        # A run that was joined from a log and a times file has both in its name.
        first, more = names[0].partition(" + ")[0], len(set(names)) - 1
        parts.append(f"{value} in {first} and {more} more" if more else f"{value} in {first}")
    if (others := len(by_value) - _LISTED_VALUES) > 0:
        parts.append("and one other" if others == 1 else f"and {others} others")
    return ", ".join(parts)


def refuse_configurations(runs: Sequence[FileRun]) -> None:
    """Refuse runs that their file lists as different models, concurrencies or commands."""
    if varied := differing([(run.source, run.configuration) for run in runs]):
        listed = "; ".join(f"{name} ({first_names(list(by))})" for name, by in varied.items())
        raise InputError(
            f"{runs[0].source} and the runs with it are not repeats of one thing. They differ in "
            f"{listed}. Give each kind a file or folder of its own. steadyrt explain shows them "
            "side by side."
        )
