"""`steadyrt.determinism`."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import structs

from steadyrt.commands.arguments import (
    Inputs,
    refuse_unused,
    to_count,
    to_list,
    to_paths,
    to_reference,
    to_tolerance,
    to_whole,
)
from steadyrt.commands.determinism import machines
from steadyrt.commands.determinism.check import DeterminismCheck, Wishes
from steadyrt.commands.determinism.fleet import FleetCheck
from steadyrt.commands.determinism.levels import Plan, Study
from steadyrt.commands.determinism.trials import Effort
from steadyrt.commands.public import public
from steadyrt.errors import InputError
from steadyrt.fleet.discovery import open_fleet
from steadyrt.fleet.selection import brief_files, to_brief, to_spread
from steadyrt.formats.files import PathLike, check_destinations, clean, path_text, sha256
from steadyrt.formats.fingerprint_file import read_fingerprint, write_fingerprint
from steadyrt.records.determinism import BATCH_LEVELS, LEVELS, Determinism
from steadyrt.records.options import LOOP_OPTIONS, flags, spelled
from steadyrt.records.saved_fingerprint import SavedFingerprint
from steadyrt.render.progress import progress_display
from steadyrt.runner import lifecycle
from steadyrt.runner.built_model import Request, find_model

DEFAULT_SAMPLES, DEFAULT_CALLS, DEFAULT_RUNS, DEFAULT_BUILDS, DEFAULT_LANES = 4, 200, 6, 4, 4
CALLS_LIMIT_S = 5.0
_MOST_LANES = 64
_GROUPS = {"batch": BATCH_LEVELS}


@public
def determinism(
    model: PathLike,
    *,
    levels: str | Sequence[str] | None = None,
    require: str | Sequence[str] | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    ulp: int | None = None,
    samples: int | None = None,
    calls: int | None = None,
    runs: int | None = None,
    builds: int | None = None,
    concurrency: int | None = None,
    batch_axis: int | None = None,
    batch_sizes: str | Sequence[int] | None = None,
    reference: PathLike | bool = True,
    locate: bool = True,
    remedies: bool = True,
    save_fingerprint: PathLike | None = None,
    against: PathLike | None = None,
    devices: str | Sequence[int] | None = None,
    scheduler: str | None = None,
    inputs: Inputs | None = None,
    timeout: float | None = None,
    output: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Determinism:
    """Says at which levels a model's outputs are bit-exact, and where they stop being so.

    Every keyword, and each of `options`, is the flag of `steadyrt determinism` with that name.
    A gate raises nothing: `gate.passed` is True, False, or None if it is undecided.
    Errors are as in `bench`.
    """
    refuse_unused({name: options.get(name) for name in LOOP_OPTIONS}, "nothing is timed")
    path, print_path, against_path = to_paths(output, save_fingerprint, against)
    tolerance = to_tolerance(atol, rtol, ulp)
    required = _names("require", require, "all", "reference") or ["all"] * bool(tolerance)
    wanted = _names("levels", levels, "all") or ["all"]
    named_levels = list(wanted)
    if spread := to_spread(devices, scheduler, options):
        prints = {"against": against, "save_fingerprint": save_fingerprint}
        refuse_unused(prints, "the devices are compared with each other")
    elif "machine" in (*required, *wanted) and not against_path:
        raise InputError(
            "The machine level needs a fingerprint, with --against, or several devices, with "
            "--devices or --scheduler."
        )
    if against_path or spread:
        wanted.append("machine")
    if "reference" in required and reference is False:
        raise InputError("--require reference cannot be met with --no-reference.")
    plan = Plan(
        [name for name in LEVELS if "all" in wanted or name in ("call", *wanted, *required)],
        Effort(
            to_count("calls", calls) or DEFAULT_CALLS, None if calls else CALLS_LIMIT_S, tolerance
        ),
        to_count("samples", samples),
        _several("runs", runs) or DEFAULT_RUNS,
        _several("builds", builds) or DEFAULT_BUILDS,
        _several("concurrency", concurrency, _MOST_LANES) or DEFAULT_LANES,
        None if batch_axis is None else to_whole("batch_axis", batch_axis),
        [_batch_size(size) for size in to_list(batch_sizes)],
    )
    brief = to_brief(model, options, inputs, timeout, True, spread)
    request = brief.request._replace(samples=plan.samples or DEFAULT_SAMPLES)
    read = [against_path] if against_path else []
    if isinstance(plain := to_reference(reference), str):
        read.append(find_model(plain).path)
    check_destinations([path, print_path], read + brief_files(brief))
    shared_flags = {"reference": reference, "timeout": timeout, "devices": devices}
    lock = _lock_command(brief.request, inputs, shared_flags | {"scheduler": scheduler})
    wishes = Wishes(plain, locate, remedies, required, named_levels=named_levels, lock_command=lock)
    if spread:
        brief = brief._replace(request=request, reference=plain)
        with progress_display(progress) as say, open_fleet(spread, brief, say, [path]) as fleet:
            shared = FleetCheck(fleet, plan, wishes)
            return lifecycle.finish(shared.run, shared.record, shared.count_parts, path)

    saved = _fingerprint(against_path, request.model) if against_path else None
    if saved:
        request = machines.with_its_inputs(request, *saved)
        plan = plan._replace(samples=plan.samples or len(saved[0].samples))
    save = partial(write_fingerprint, path=print_path) if print_path else None

    with progress_display(progress) as status, ExitStack() as stack:
        built = stack.enter_context(lifecycle.build(request, [path, print_path], status))
        study, environment = Study(built, plan, stack, status), lifecycle.environment(built)
        if saved:
            machines.check_model(*saved, built.model, built.build.weights_sha256)
            machines.check_inputs(*saved, study)
            study.start()
            machines.check_factory(*saved, study, environment)
        wishes = wishes._replace(against=saved, save=save)
        inquiry = DeterminismCheck(study, wishes, environment, status)
        return lifecycle.finish(inquiry.run, inquiry.record, study.count_levels, path)


def _lock_command(request: Request, inputs: Inputs | None, given: dict[str, Any]) -> list[str]:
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


def _names(flag: str, given: str | Sequence[str] | None, *others: str) -> list[str]:
    spelled = (str(name).lower().replace("-", "_") for name in to_list(given))
    names = [name for one in spelled for name in _GROUPS.get(one, [one])]
    if odd := [name for name in names if name not in (*LEVELS, *others)]:
        known = ", ".join((*LEVELS, "batch", *others))
        raise InputError(f"--{flag} cannot be {odd[0]!r}. Choose from: {known}.")
    return names


def _several(name: str, value: int | None, most: float = math.inf) -> int | None:
    count = to_count(name, value)
    if count == 1:
        raise InputError(f"{flags([name])} 1 leaves nothing to compare. --levels skips a level.")
    if count and count > most:
        raise InputError(f"{flags([name])} cannot be {count}. Give at most {most}.")
    return count


def _batch_size(size: Any) -> int:
    count = to_count("batch_sizes", int(size) if str(size).isdecimal() else size)
    assert count
    return count
