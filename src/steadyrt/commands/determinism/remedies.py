"""Tests the backend's settings on the levels that differ, and times those that help."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from steadyrt.commands.determinism.levels import LevelRunner
from steadyrt.commands.determinism.verdicts import is_fixed
from steadyrt.errors import SteadyrtError
from steadyrt.records.determinism import LevelName, Remedy
from steadyrt.records.options import flags, spelled
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.rounds import time_round
from steadyrt.stats.ratios import paired_ratio

_ROUNDS, _RUN_S = 4, 0.25


def try_settings(study: LevelRunner, differing: list[LevelName]) -> Iterator[Remedy]:
    for setting in study.baseline.survey.settings:
        levels = [name for name in differing if name in setting.levels]
        if levels and study.with_options(setting.options).options != study.built.request.options:
            yield (remedy := try_options(study, setting.options, partial(_retest, study, levels)))
            differing = [name for name in differing if name not in remedy.fixed]


def try_options(
    study: LevelRunner, values: dict[str, Any], test: Callable[[BuiltModel, Remedy], None]
) -> Remedy:
    """Build with these options, and let `test` fill in the result."""
    remedy = Remedy(flags=as_flags(values))
    try:
        with study.rebuild(study.with_options(values), f"trying {remedy.flags}") as built:
            test(built, remedy)
    except SteadyrtError as error:
        remedy.error = str(error)
    return remedy


def _retest(study: LevelRunner, levels: list[LevelName], built: BuiltModel, remedy: Remedy) -> None:
    effort = study.plan.effort._replace(calls=max(map(study.calls_to_reproduce, levels)))
    plan, label = study.plan._replace(levels=levels, effort=effort), f"trying {remedy.flags}"
    with ExitStack() as stack:
        again = LevelRunner(built, plan, stack, lambda text: study.status(f"{label}: {text}"))
        again.run()
    for name in levels:
        before, after = (one.levels().named()[name] for one in (study, again))
        remedy.levels[name], remedy.tries[name] = is_fixed(before, after), after.tries
    if remedy.fixed:
        again.status("timing it")
        times = np.array(
            [time_round([study.built, built], "latency", _RUN_S) for _ in range(_ROUNDS)]
        )
        remedy.time_ratio = paired_ratio(times[:, 0], times[:, 1], 0.95, sequential=False)


def as_flags(options: dict[str, Any]) -> str:
    off = [name for name, value in options.items() if value is False or value is None]
    on = shlex.join(spelled({name: value for name, value in options.items() if name not in off}))
    return " and ".join(filter(None, (on, f"no {flags(off)}" if off else "")))
