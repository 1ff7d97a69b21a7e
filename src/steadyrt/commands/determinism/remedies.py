"""Tests the backend's settings on the levels that differ, and times those that help."""

import shlex
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from steadyrt.commands.determinism.levels import LevelRunner
from steadyrt.commands.determinism.verdicts import is_fixed
from steadyrt.errors import SteadyrtError
from steadyrt.records.determinism import Level, LevelName, Remedy
from steadyrt.records.options import flags, spelled
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.rounds import time_round
from steadyrt.runner.schedule import measure_repeatedly
from steadyrt.stats.ratios import paired_ratio

_ROUNDS, _RUN_S = 4, 0.25


def try_settings(runner: LevelRunner, differing: dict[LevelName, Level]) -> None:
    """Add a remedy to the record for each setting that may fix one of these levels."""
    hazards = runner.record.hazards or []
    unfixable = {node for hazard in hazards if not hazard.setting for node in hazard.nodes}
    left = [name for name, level in differing.items() if level.first_layer not in unfixable]
    for setting in runner.baseline.survey.settings:
        levels = [name for name in left if name in setting.levels]
        if levels and runner.with_options(setting.options).options != runner.built.request.options:
            remedy = try_options(runner, setting.options, partial(_retest, runner, levels))
            left = [name for name in left if name not in remedy.fixed]


def try_options(
    runner: LevelRunner, values: dict[str, Any], test: Callable[[BuiltModel, Remedy], None]
) -> Remedy:
    """Build with these options, let `test` fill in the remedy, and add that to the record."""
    remedy = Remedy(flags=as_flags(values))
    try:
        with runner.rebuild(runner.with_options(values), f"trying {remedy.flags}") as built:
            test(built, remedy)
    except SteadyrtError as error:
        remedy.error = str(error)
    runner.record.remedies.append(remedy)
    return remedy


def _retest(
    runner: LevelRunner, levels: list[LevelName], built: BuiltModel, remedy: Remedy
) -> None:
    calls, label = max(map(runner.calls_to_reproduce, levels)), f"trying {remedy.flags}"
    config = structs.replace(runner.config, levels=levels, calls=calls)
    with ExitStack() as stack:
        again = LevelRunner(built, config, stack, lambda text: runner.status(f"{label}: {text}"))
        again.run()
    for name in levels:
        before, after = (one.levels().named()[name] for one in (runner, again))
        remedy.levels[name], remedy.tries[name] = is_fixed(before, after), after.tries
    if remedy.fixed:
        time_both = partial(time_round, [runner.built, built], "latency", _RUN_S)
        times = measure_repeatedly(_ROUNDS, lambda _: time_both(), again.status, "timing round")
        without, with_setting = np.array(times).T
        remedy.time_ratio = paired_ratio(without, with_setting, 0.95, sequential=False)


def as_flags(options: dict[str, Any]) -> str:
    off = [name for name, value in options.items() if value is False or value is None]
    on = shlex.join(spelled({name: value for name, value in options.items() if name not in off}))
    return " and ".join(filter(None, (on, f"no {flags(off)}" if off else "")))
