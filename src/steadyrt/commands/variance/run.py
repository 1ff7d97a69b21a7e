"""Runs `steadyrt variance`."""

from contextlib import ExitStack
from pathlib import Path

from steadyrt.analysis.files.saved_builds import Saved, usual_metric
from steadyrt.commands.variance.across_devices import analyse_builds
from steadyrt.commands.variance.api import VarianceConfig
from steadyrt.commands.variance.findings import refuse_other_work
from steadyrt.commands.variance.fleet import spread_rebuilds
from steadyrt.commands.variance.rebuilds import BuildDone, Design, Event, rebuild_and_run
from steadyrt.commands.variance.results import VarianceResults
from steadyrt.errors import InputError
from steadyrt.fleet.discovery import open_fleet
from steadyrt.fleet.selection import brief_files, to_brief, to_spread
from steadyrt.formats.files import path_text
from steadyrt.formats.sources import list_files
from steadyrt.formats.trtexec.log_findings import merge_repeats
from steadyrt.interface.config import FLEET_OPTIONS, MODEL_OPTIONS, READING_OPTIONS
from steadyrt.interface.context import Context
from steadyrt.records.bench import StopReason
from steadyrt.records.variance import Variance
from steadyrt.runner.built_model import find_model


def run(config: VarianceConfig, context: Context) -> Variance:
    if config.from_ and not config.model:
        return _from_files(config.from_, config, context)
    if config.model and not config.from_:
        return _from_rebuilds(config.model, config, context)
    raise InputError(
        "Name either a model to rebuild, or with --from one folder that holds a folder for "
        "each build. To set two builds' files side by side, use steadyrt diff."
    )


def _from_files(folder: Path, config: VarianceConfig, context: Context) -> Variance:
    live = "builds", "runs", "run_time", *FLEET_OPTIONS, *MODEL_OPTIONS
    config.refuse_unused(live, "with --from nothing is run")
    listed = [file.path for file in list_files([folder])]
    context.check_destinations(listed)
    saved = Saved(folder, config.reading.hints(listed), config.reading.max_mib)
    metric = config.metric or usual_metric([saved])
    found = saved.builds(metric)
    refuse_other_work(found)
    findings = merge_repeats(saved.findings)
    return analyse_builds(path_text(folder), found, metric, config.precision, None, findings)


def _from_rebuilds(model: str, config: VarianceConfig, context: Context) -> Variance:
    config.refuse_unused(READING_OPTIONS, "no files are read without --from")
    if Path(model).is_dir():
        raise InputError(f"{model} is a folder. To read the builds in it, pass --from {model}.")
    spread = to_spread(config, config.fleet)
    brief = to_brief(model, config, config.telemetry, spread)
    asked, is_engine = "builds" in config.given, find_model(model).kind == "engine"
    if is_engine and asked and config.builds > 1:
        raise InputError(f"{model} is one build. To rebuild it, pass its ONNX model.")
    builds = 1 if is_engine else config.builds
    design = Design(builds, config.runs, config.run_time, config.metric or "latency")
    context.check_destinations(brief_files(brief))
    ledger = VarianceResults(brief.request.options, design.metric, config.precision)
    with ExitStack() as stack:

        def tell(event: Event) -> None:
            if isinstance(event, BuildDone):
                context.check_destinations(event.files)
            ledger.add(event)

        def make_runs() -> StopReason:
            if spread:
                fleet = stack.enter_context(open_fleet(spread, brief, context))
                spread_rebuilds(fleet, design, ledger, is_default=not (asked or is_engine))
            else:
                rebuild_and_run(brief.request, range(1, builds + 1), design, tell, context.status)
            ledger.raise_failures()
            return "runs"

        return context.measure(make_runs, ledger.record, ledger.count_runs)
