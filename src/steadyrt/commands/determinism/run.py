"""Runs `steadyrt determinism`."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import structs

from steadyrt.commands.determinism import machines
from steadyrt.commands.determinism.api import DeterminismConfig
from steadyrt.commands.determinism.check import DeterminismCheck, Wishes
from steadyrt.commands.determinism.fleet import FleetCheck
from steadyrt.commands.determinism.levels import Plan, Study
from steadyrt.commands.determinism.trials import Effort
from steadyrt.errors import InputError
from steadyrt.fleet.discovery import open_fleet
from steadyrt.fleet.selection import brief_files, to_brief, to_spread
from steadyrt.formats.files import clean, path_text, sha256
from steadyrt.formats.fingerprint_file import read_fingerprint, write_fingerprint
from steadyrt.interface.context import Context
from steadyrt.records.determinism import LEVELS, Determinism
from steadyrt.records.options import LOOP_OPTIONS, spelled
from steadyrt.records.saved_fingerprint import SavedFingerprint
from steadyrt.runner import lifecycle
from steadyrt.runner.built_model import Request, find_model

DEFAULT_SAMPLES, DEFAULT_CALLS, CALLS_LIMIT_S = 4, 200, 5.0


def run(config: DeterminismConfig, context: Context) -> Determinism:
    config.refuse_unused(LOOP_OPTIONS, "nothing is timed")
    tolerance, reference = config.accuracy.tolerance, config.accuracy.chosen_reference
    required = config.require or (["all"] if tolerance else [])
    named_levels = config.levels or ["all"]
    wanted = list(named_levels)
    if spread := to_spread(config, config.fleet):
        why = "the devices are compared with each other"
        config.refuse_unused(["against", "save_fingerprint"], why)
    elif "machine" in (*required, *wanted) and not config.against:
        raise InputError(
            "The machine level needs a fingerprint, with --against, or several devices, with "
            "--devices or --scheduler."
        )
    if config.against or spread:
        wanted.append("machine")
    if "reference" in required and reference is False:
        raise InputError("--require reference cannot be met with --no-reference.")
    plan = Plan(
        [name for name in LEVELS if "all" in wanted or name in ("call", *wanted, *required)],
        Effort(config.calls or DEFAULT_CALLS, None if config.calls else CALLS_LIMIT_S, tolerance),
        config.samples,
        config.runs,
        config.builds,
        config.concurrency,
        config.batch_axis,
        config.batch_sizes,
    )
    brief = to_brief(config.model, config, True, spread)
    request = brief.request._replace(samples=plan.samples or DEFAULT_SAMPLES)
    read = [config.against] if config.against else []
    if isinstance(reference, str):
        read.append(find_model(reference).path)
    context.check_destinations(read + brief_files(brief))
    shared_flags = {name: config.given.get(name) for name in ("timeout", "devices", "scheduler")}
    inputs = config.given.get("inputs")
    lock = _lock_command(brief.request, inputs, {"reference": reference} | shared_flags)
    wishes = Wishes(
        reference, config.locate, config.remedies, required, None, None, named_levels, lock
    )
    if spread:
        brief = brief._replace(request=request, reference=reference)
        with open_fleet(spread, brief, context) as fleet:
            shared = FleetCheck(fleet, plan, wishes)
            return context.measure(shared.run, shared.record, shared.count_parts)

    saved = _fingerprint(config.against, request.model) if config.against else None
    if saved:
        request = machines.with_its_inputs(request, *saved)
        plan = plan._replace(samples=plan.samples or len(saved[0].samples))
    if config.save_fingerprint:
        wishes = wishes._replace(save=partial(write_fingerprint, path=config.save_fingerprint))
    with ExitStack() as stack:
        built = stack.enter_context(lifecycle.build(request, context))
        study, environment = Study(built, plan, stack, context.status), lifecycle.environment(built)
        if saved:
            machines.check_model(*saved, built.model, built.build.weights_sha256)
            machines.check_inputs(*saved, study)
            study.start()
            machines.check_factory(*saved, study, environment)
        check = DeterminismCheck(study, wishes._replace(against=saved), environment, context.status)
        return context.measure(check.run, check.record, study.count_levels)


def _lock_command(request: Request, inputs: Any, given: dict[str, Any]) -> list[str]:
    """With the user's own arguments. Empty if some input is an array, which has no spelling."""
    if isinstance(inputs, Mapping):
        entries = [(f"{name}:", value) for name, value in inputs.items()]
    else:
        listed = inputs if isinstance(inputs, list | tuple) else [inputs]
        entries = [("", value) for value in listed if value is not None]
    if not all(isinstance(value, str | os.PathLike) for _, value in entries):
        return []
    values = {name: v for name, v in given.items() if v is not None and v is not True}
    if isinstance(values.get("devices"), list | tuple | range):
        values["devices"] = ",".join(map(str, values["devices"]))
    values["inputs"] = tuple(f"{name}{value}" for name, value in entries)
    words = spelled(request.options.given_values() | values)
    return list(map(clean, ["steadyrt", "lock", request.model, "--lock", "model.lock", *words]))


def _fingerprint(path: Path, model: str) -> tuple[SavedFingerprint, str]:
    """Another model is refused now, if that can be told without building."""
    saved, file = read_fingerprint(path), find_model(model)
    if file.kind in ("onnx", "pt2") and file.path.is_file():
        ours = structs.replace(saved.model, name=model, kind=file.kind, sha256=sha256(file.path))
        machines.check_model(saved, path_text(path), ours, saved.build.weights_sha256)
    return saved, path_text(path)
