"""Trying the backend's settings on the levels that differ, and timing those that help."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
from msgspec import structs

from steadyrt.commands.determinism.levels import Study
from steadyrt.commands.determinism.verdicts import cured
from steadyrt.errors import SteadyrtError
from steadyrt.records.determinism import LevelName, Remedy
from steadyrt.records.options import flags, spelled
from steadyrt.runner.rounds import play
from steadyrt.stats.ratios import paired_ratio

_ROUNDS, _SIDE_S = 4, 0.25


def try_settings(
    study: Study, differing: list[LevelName], status: Callable[[str], None]
) -> Iterator[Remedy]:
    request = study.built.request
    for setting in study.baseline.survey.settings:
        options = structs.replace(request.options, **setting.options)
        levels = [name for name in differing if name in setting.levels]
        if not levels or options == request.options:
            continue
        remedy = Remedy(flags=as_flags(setting.options))

        def say(text: str, label: str = remedy.flags) -> None:
            status(f"trying {label}: {text}")

        try:
            with ExitStack() as stack:
                changed = request._replace(options=options, locked=None)
                built = stack.enter_context(study.building(changed, f"trying {remedy.flags}"))
                calls = max(map(study.calls_to_see, levels))
                effort = study.plan.effort._replace(calls=calls)
                again = Study(built, study.plan._replace(levels=levels, effort=effort), stack, say)
                again.run()
                for name in levels:
                    before, after = (one.levels().named()[name] for one in (study, again))
                    remedy.levels[name], remedy.tries[name] = cured(before, after), after.tries
                if remedy.fixed:
                    say("timing it")
                    times = [play([study.built, built], "latency", _SIDE_S) for _ in range(_ROUNDS)]
                    without, with_it = np.array(times).T
                    remedy.time_ratio = paired_ratio(without, with_it, 0.95, sequential=False)
        except SteadyrtError as error:
            remedy.error = str(error)
        yield remedy
        differing = [name for name in differing if name not in remedy.fixed]


def as_flags(options: dict[str, Any]) -> str:
    off = [name for name, value in options.items() if value is False or value is None]
    on = shlex.join(spelled({name: value for name, value in options.items() if name not in off}))
    return " and ".join(filter(None, (on, f"no {flags(off)}" if off else "")))
