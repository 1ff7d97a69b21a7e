"""Runs `steadyrt variance`."""

from pathlib import Path

from steadyrt.analysis.files.saved_builds import SavedBuilds, default_metric
from steadyrt.commands.variance.analysis import analyse_builds
from steadyrt.commands.variance.api import VarianceConfig
from steadyrt.commands.variance.experiment import Experiment
from steadyrt.commands.variance.findings import refuse_different_workloads
from steadyrt.errors import InputError
from steadyrt.fleet.job_spec import to_job_spec
from steadyrt.formats.files import path_text
from steadyrt.formats.sources import list_files
from steadyrt.formats.trtexec.log_findings import merge_repeats
from steadyrt.interface.config import FLEET_OPTIONS, MODEL_OPTIONS, READING_OPTIONS
from steadyrt.interface.context import Context
from steadyrt.records.variance import Variance


def run(config: VarianceConfig, context: Context) -> Variance:
    if config.from_ and not config.model:
        return _from_files(config.from_, config, context)
    if config.model and not config.from_:
        return _from_rebuilds(config.model, config, context)
    raise InputError(
        "Name either a model to rebuild, or a folder with --from that contains one folder for "
        "each build. To compare the files of two builds, use steadyrt diff."
    )


def _from_files(folder: Path, config: VarianceConfig, context: Context) -> Variance:
    live = "builds", "runs", "run_time", *FLEET_OPTIONS, *MODEL_OPTIONS
    config.refuse_unused(live, "with --from nothing is run")
    listed = [file.path for file in list_files([folder])]
    context.check_destinations(listed)
    saved = SavedBuilds(folder, config.reading.hints(listed), config.reading.max_mib)
    metric = config.metric or default_metric([saved])
    found = saved.builds(metric)
    refuse_different_workloads(found)
    findings = merge_repeats(saved.findings)
    return analyse_builds(path_text(folder), found, metric, config.precision, None, findings)


def _from_rebuilds(model: str, config: VarianceConfig, context: Context) -> Variance:
    config.refuse_unused(READING_OPTIONS, "no files are read without --from")
    if Path(model).is_dir():
        raise InputError(f"{model} is a folder. To read the builds in it, pass --from {model}.")
    spec = to_job_spec(model, config, config.fleet, config.telemetry)
    experiment = Experiment(config, spec, context)
    context.check_destinations(spec.input_files())
    return context.measure(experiment.run, experiment.record, lambda: len(experiment.runs))
