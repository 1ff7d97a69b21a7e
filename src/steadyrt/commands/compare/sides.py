"""Reads the sides of a comparison. Each is a model with its options, or saved results."""

import os
from collections.abc import Mapping
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from msgspec import structs

from steadyrt.analysis.files.saved_builds import SavedBuilds, default_metric
from steadyrt.commands.compare.api import SIDE_OPTIONS, CompareConfig
from steadyrt.commands.compare.differences import SHAPE_OPTIONS
from steadyrt.demos.catalogue import PREFIX
from steadyrt.errors import InputError
from steadyrt.formats import command_line
from steadyrt.formats.files import PathLike, valid_unicode
from steadyrt.formats.model_file import is_model_path, not_a_model, program_in
from steadyrt.formats.shapes import format_shapes
from steadyrt.formats.sources import list_files
from steadyrt.formats.trtexec.log_findings import merge_repeats
from steadyrt.interface.config import MODEL_OPTIONS, TimedConfig
from steadyrt.interface.context import Context
from steadyrt.interface.declarations import parse, refuse_unknown
from steadyrt.interface.option_groups import READING_OPTIONS
from steadyrt.records.comparison import Side
from steadyrt.records.file_run import Setup
from steadyrt.records.finding import Finding
from steadyrt.records.options import Metric, flags, spelled
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.jobs import Request, find_model
from steadyrt.runner.lifecycle import input_files, to_request
from steadyrt.runner.reference import pair_names
from steadyrt.runner.same_inputs import read_specs

GivenSide = PathLike | Mapping[str, Any]


def read_sides(
    config: CompareConfig, context: Context
) -> tuple[list[Side], dict[str, Request], Metric, list[Finding]]:
    """Return the sides, each model's request by its label, the metric, and the files' findings."""
    parsed = [_parse_side(ascii_uppercase[i], side, config) for i, side in enumerate(config.sides)]
    sides = [side for side, _ in parsed]
    requests = {side.label: source for side, source in parsed if isinstance(source, Request)}
    paths = {side.label: source for side, source in parsed if isinstance(source, Path)}
    if not requests:
        live = "builds", "runs", "run_time", "precision", "max_time", *MODEL_OPTIONS
        config.refuse_unused(live, "no side is a model to run")
    programs = [request for request in requests.values() if request.is_program]
    if len(programs) == len(requests) > 0:
        config.refuse_unused(["run_time"], "a program decides how long it runs")
    if not programs:
        config.refuse_unused(["build_cmd"], "no side is a program")
    if not (paths or programs):
        config.refuse_unused(READING_OPTIONS, "no side is a program or a file of times")
    if not paths:
        config.refuse_unused(["drift"], "all sides are run in turns, which cancels drift")
    files = [file.path for path in paths.values() for file in list_files([path])]
    of_models = [file for one in requests.values() for file in input_files(one)]
    context.check_destinations([*files, *of_models, *_accuracy_files(config)])

    hints, max_mib = config.reading.hints(files), config.reading.max_mib
    saved = {label: SavedBuilds(path, hints, max_mib) for label, path in paths.items()}
    metric = config.metric or default_metric(saved.values())
    for side in (side for side in sides if not side.live):
        read = saved[side.label]
        side.builds, side.options, side.gaps = read.builds(metric), read.options, sorted(read.gaps)
        if len({build.place for build in side.builds}) > 1:
            raise InputError(
                f"{side.name} contains runs of several devices, and times are compared only within "
                "one. Measure each side on the same device."
            )
    # The analysis reports runs that differ within a side, among the other differences.
    findings = (f for read in saved.values() for f in read.findings if f.id != "not-comparable")
    return sides, requests, metric, merge_repeats(findings)


def _accuracy_files(config: CompareConfig) -> list[Path]:
    """Return the files of --score and --reference, after checking that the model can be one."""
    files = [Path(config.limits.score.rpartition(":")[0])] if config.limits.score else []
    if not config.reference_model:
        return files
    model = find_model(config.reference_model)
    if model.kind in ("engine", "program"):
        raise InputError("--reference runs on the CPU, so give it an ONNX or a PyTorch model.")
    return [*files, model.path]


def _parse_side(label: str, given: GivenSide, config: CompareConfig) -> tuple[Side, Request | Path]:
    own = dict(given) if isinstance(given, Mapping) else {"model": given}
    model, name = own.pop("model", None), own.pop("name", None)
    if not isinstance(model, str | os.PathLike) or not (model := os.fspath(model)):
        raise InputError('A side is a path, or a dict such as {"model": path, "threads": 2}.')
    refuse_unknown(own, SIDE_OPTIONS)
    shown = {
        key: value if isinstance(value, str | int | float | os.PathLike) else "..."
        for key, value in own.items()
        if value is not None
    }
    name = valid_unicode(str(name or " ".join([model, *spelled(shown)])))
    is_program = model.startswith(command_line.PREFIX)
    live = is_program or model.startswith(PREFIX) or is_model_path(Path(model))
    side = Side(label=label, name=name, live=live, builds=[], own_options=sorted(shown))
    if live:
        find_model(model)
        shared = {*MODEL_OPTIONS, *READING_OPTIONS}
        shared -= set() if is_program else {*READING_OPTIONS, "build_cmd"}
        common = {key: value for key, value in config.given.items() if key in shared}
        return side, to_request(model, parse(TimedConfig, common | own), telemetry=config.telemetry)
    if program := program_in(model):
        raise not_a_model(program, model)
    if shown:
        raise InputError(f"{flags(shown)} would have no effect: {model} is read and not run.")
    return side, Path(model)


def with_example_shapes(a: BuiltModel, request: Request) -> Request | None:
    """Return an ONNX model's request at the shapes of A's example inputs, as for an export.

    None if A has no example, or if flags set the shapes of either.
    """
    if any(_sets_shapes(one) or one.sources for one in (a.request, request)):
        return None
    if a.model.kind not in ("factory", "pt2") or find_model(request.model).kind != "onnx":
        return None
    specs, shapes = read_specs(request), {one.name: one.shapes[0] for one in a.build.inputs}
    names = pair_names([spec.name for spec in specs], list(shapes))
    dynamic = (s.name for s in specs if not all(isinstance(size, int) for size in s.dims or ()))
    text = format_shapes({name: shapes[names[name]] for name in dynamic if name in names})
    return request._replace(options=structs.replace(request.options, shapes=text)) if text else None


def _sets_shapes(request: Request) -> bool:
    return bool(request.is_program or request.locked or request.options.given() & SHAPE_OPTIONS)


def with_shapes_of(saved: Side, request: Request) -> Request | None:
    """Return the request at a saved side's shapes, or None if it has its own or none are known."""
    if _sets_shapes(request):
        return None
    first = saved.builds[0]
    if first.build:
        inputs = first.build.inputs
        text = format_shapes({one.name: one.shapes[0] for one in inputs if len(one.shapes) == 1})
    else:
        setup = next((run.read.setup for run in first.runs if run.read), Setup())
        text = ",".join(f"'{name}':{shape}" for name, shape in setup.inputs.items())
    return request._replace(options=structs.replace(request.options, shapes=text)) if text else None
