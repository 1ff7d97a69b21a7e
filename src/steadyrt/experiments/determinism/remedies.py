"""Trying the backend's settings on the levels that differ, and timing those that help."""

import random
import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from time import perf_counter
from typing import Any

import numpy as np
from msgspec import structs

from steadyrt.analysis.determinism.verdicts import cured
from steadyrt.errors import SteadyrtError
from steadyrt.experiments.determinism.study import Study
from steadyrt.experiments.rounds import NoRoom, alternate, interleave
from steadyrt.experiments.trial import Trial
from steadyrt.records.determinism import LevelName, Remedy
from steadyrt.records.figures import Estimate
from steadyrt.records.options import flags
from steadyrt.stats.ratios import paired_ratio

_ROUNDS, _SIDE_S = 4, 0.25


def try_settings(
    study: Study, differing: list[LevelName], status: Callable[[str], None]
) -> Iterator[Remedy]:
    request = study.trial.request
    for setting in study.baseline.survey.settings:
        options = structs.replace(request.options, **setting.options)
        levels = [name for name in differing if name in setting.levels]
        if not levels or options == request.options:
            continue
        remedy = Remedy(flags=" ".join(map(_spelled, setting.options.items())))

        def say(text: str, label: str = remedy.flags) -> None:
            status(f"trying {label}: {text}")

        try:
            with ExitStack() as stack:
                changed = request._replace(options=options)
                trial = stack.enter_context(study.building(changed, f"trying {remedy.flags}"))
                calls = max(map(study.calls_to_see, levels))
                effort = study.plan.effort._replace(calls=calls)
                again = Study(trial, study.plan._replace(levels=levels, effort=effort), stack, say)
                again.run()
                for name in levels:
                    before, after = (one.levels().named()[name] for one in (study, again))
                    remedy.levels[name], remedy.tries[name] = cured(before, after), after.tries
                if remedy.fixed:
                    say("timing it")
                    remedy.time_ratio = _time_ratio([study.trial, trial])
        except SteadyrtError as error:
            remedy.error = str(error)
        yield remedy
        differing = [name for name in differing if name not in remedy.fixed]


def _spelled(option: tuple[str, Any]) -> str:
    flag, value = flags([option[0]]), option[1]
    if isinstance(value, dict):
        return " ".join(f"{flag} {shlex.quote(f'{key}={part}')}" for key, part in value.items())
    if isinstance(value, bool):
        return flag if value else f"no {flag}"
    return f"{flag} {value}"


def _time_ratio(trials: list[Trial]) -> Estimate:
    rng, names, means = random.Random(), ["a run without it", "a run with it"], []
    for _ in range(_ROUNDS):
        try:
            runs = interleave(trials, names, _SIDE_S, rng, perf_counter)
        except NoRoom:
            runs = alternate(trials, names, _SIDE_S, rng)
        means.append([run.latency_ms.mean for run in runs])
    without, with_it = np.array(means).T
    return paired_ratio(without, with_it, 0.95, sequential=False)
