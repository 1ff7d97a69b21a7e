"""`steadyrt.variance`."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from steadyrt.analysis.files.reading import for_files, refuse_reading_flags, to_hints, to_max_mib
from steadyrt.analysis.files.saved_builds import Saved, usual_metric
from steadyrt.commands.arguments import (
    Inputs,
    refuse_unused,
    to_count,
    to_metric,
    to_path,
    to_paths,
    to_precision,
    to_seconds,
)
from steadyrt.commands.public import public
from steadyrt.commands.variance.across_devices import analyse_builds
from steadyrt.commands.variance.findings import refuse_other_work
from steadyrt.commands.variance.fleet import spread_rebuilds
from steadyrt.commands.variance.rebuilds import BuildDone, Design, Event, rebuild_and_run
from steadyrt.commands.variance.results import VarianceResults
from steadyrt.errors import InputError
from steadyrt.fleet.discovery import open_fleet
from steadyrt.fleet.selection import brief_files, to_brief, to_spread
from steadyrt.formats.files import PathLike, check_destinations, path_text
from steadyrt.formats.record_file import save
from steadyrt.formats.sources import list_files
from steadyrt.formats.trtexec.log_findings import merge_repeats
from steadyrt.records.bench import StopReason
from steadyrt.records.variance import Variance
from steadyrt.render.progress import progress_display
from steadyrt.runner import lifecycle
from steadyrt.runner.built_model import find_model
from steadyrt.runner.schedule import DEFAULT_PRECISION

DEFAULT_BUILDS = 8


@public
def variance(
    model: PathLike | None = None,
    *,
    from_: PathLike | None = None,
    builds: int | None = None,
    runs: int | None = None,
    run_time: float | None = None,
    metric: str | None = None,
    precision: float | str | None = None,
    devices: str | Sequence[int] | None = None,
    scheduler: str | None = None,
    inputs: Inputs | None = None,
    timeout: float | None = None,
    telemetry: bool = True,
    column: str | int | None = None,
    pattern: str | None = None,
    unit: str | None = None,
    decimal: str | None = None,
    max_mib: float | None = None,
    output: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Variance:
    """Splits a model's variation into that of builds, of processes and of queries.

    Builds `model` `builds` times (8), and runs each build in `runs` fresh processes (3). Or reads
    `from_`, a folder that holds a folder for each build. Every keyword, and each of `options`, is
    the flag of `steadyrt variance` with that name. Errors are as in `bench`.
    """
    if (model is None) == (from_ is None):
        raise InputError(
            "Name either a model to rebuild, or with --from one folder that holds a folder for "
            "each build. To set two builds' files side by side, use steadyrt diff."
        )
    share = DEFAULT_PRECISION if precision is None else to_precision(precision)
    (path,), wanted = to_paths(output), to_metric(metric)
    if from_ is not None:
        live = {"builds": builds, "runs": runs, "run_time": run_time, "inputs": inputs}
        where = {"devices": devices, "scheduler": scheduler, "timeout": timeout}
        refuse_unused(live | where | options, "with --from nothing is run")
        folder = to_path(from_)
        listed = [file.path for file in list_files([folder])]
        check_destinations([path], listed)
        hints, limit = to_hints(column, pattern, unit, decimal), to_max_mib(max_mib)
        saved = Saved(folder, for_files(hints, listed, limit), limit)
        wanted = wanted or usual_metric([saved])
        found = saved.builds(wanted)
        refuse_other_work(found)
        findings = merge_repeats(saved.findings)
        record = analyse_builds(path_text(folder), found, wanted, share, None, findings)
        if path:
            save(record, path)
        return record

    refuse_reading_flags(
        column, pattern, unit, decimal, max_mib, "no files are read without --from"
    )
    if not isinstance(model, str | os.PathLike):
        raise InputError("variance takes the path of a model.")
    if to_path(model).is_dir():
        raise InputError(f"{model} is a folder. To read the builds in it, pass --from {model}.")
    spread = to_spread(devices, scheduler, options)
    brief = to_brief(model, options, inputs, timeout, telemetry, spread)
    asked, is_engine = to_count("builds", builds), find_model(brief.request.model).kind == "engine"
    if is_engine and asked and asked > 1:
        raise InputError(f"{model} is one build. To rebuild it, pass its ONNX model.")
    design = Design(
        1 if is_engine else asked or DEFAULT_BUILDS,
        to_count("runs", runs),
        to_seconds("run_time", run_time),
        wanted or "latency",
    )
    check_destinations([path], brief_files(brief))
    ledger = VarianceResults(brief.request.options, design.metric, share)

    with progress_display(progress) as status, ExitStack() as stack:

        def tell(event: Event) -> None:
            if isinstance(event, BuildDone):
                check_destinations([path], event.files)
            ledger.add(event)

        def run() -> StopReason:
            if spread:
                fleet = stack.enter_context(open_fleet(spread, brief, status, [path]))
                spread_rebuilds(fleet, design, ledger, is_default=not (asked or is_engine))
            else:
                numbers = range(1, design.builds + 1)
                rebuild_and_run(brief.request, numbers, design, tell, status)
            ledger.raise_failures()
            return "runs"

        return lifecycle.finish(run, ledger.record, ledger.count_runs, path)
