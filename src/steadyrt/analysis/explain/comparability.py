"""Whether runs were measured alike."""

from collections.abc import Callable

from steadyrt.formats.trtexec.setup import major_version
from steadyrt.records.file_run import FileRun, Setup
from steadyrt.records.finding import Finding

_NAMED = 2


def _switch(state: bool | None) -> str | None:
    return None if state is None else "on" if state else "off"


CONDITIONS: dict[str, Callable[[Setup], object]] = {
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


def not_comparable(runs: list[FileRun]) -> Finding | None:
    """Timed runs differ in how they were measured. Model and precision are what one compares."""
    timed = [run for run in runs if run.latency_ms or run.compute_ms]
    differences = {}
    for label, read in CONDITIONS.items():
        sources: dict[object, list[str]] = {}
        for run in timed:
            if (value := read(run.setup)) is not None:
                sources.setdefault(value, []).append(run.source)
        if len(sources) > 1:
            differences[label] = _sides(sources)
    if not differences:
        return None
    listed = "; ".join(f"{label} ({sides})" for label, sides in differences.items())
    message = f"These runs were not measured alike. They differ in {listed}."
    remedy = "Compare them only if that is the difference that you mean to measure."
    eras = {major >= 11 for run in timed if (major := major_version(run.setup))}
    if len(eras) > 1 and differences.keys() & {"data transfers", "CUDA graph", "spin wait"}:
        message += " TensorRT 11 changed trtexec's defaults for transfers, graphs and spin wait."
        remedy = (
            "Give the older one --noDataTransfers --useCudaGraph --useSpinWait, or 11 "
            "--includeDataTransfers --noCudaGraph --noSpinWait."
        )
    return Finding("not-comparable", "warning", message, remedy)


def _sides(sources: dict[object, list[str]]) -> str:
    sides = [
        f"{value} in {names[0]}" + (f" and {len(names) - 1} more" if len(names) > 1 else "")
        for value, names in list(sources.items())[:_NAMED]
    ]
    others = len(sources) - _NAMED
    return ", ".join(sides) + (f", and {others} others" if others > 0 else "")
