"""Simulated models under the real search of `lock --tune`, whose optimum is known."""

from typing import NamedTuple

import numpy as np

from steadyrt.records.tuning import Site, SiteChoice, Trial
from steadyrt.search.site_search import SiteSearch
from steadyrt.stats.site_effects import fastest, total_time

KERNEL_SD, INTERACTING, NEIGHBOUR_SD = 0.15, 0.3, 0.15 / 4


class Conditions(NamedTuple):
    sites: int = 20
    choices: int = 5
    noise: float = 0.003
    """Of a trial's time. The trial itself reports only half of it."""
    bias: float | None = 0.03
    """Of each kernel's time in a profile. None for no profile."""
    shows_neighbours: bool = True
    """Whether a profile shows what a kernel costs the next one."""
    failing: float = 0.0
    """The share of the choices that fail a trial."""


class Model:
    """The builder times each kernel alone with an error of 15%, and keeps the fastest."""

    def __init__(self, rng, conditions):
        self._rng, self._conditions = rng, conditions
        count, size = conditions.sites, conditions.choices
        weights = rng.lognormal(0, 1, (count, 1))
        alone = weights * rng.lognormal(0, KERNEL_SD, (count, size))
        by_builder = alone * rng.lognormal(0, KERNEL_SD, alone.shape)
        self._alone = np.take_along_axis(alone, by_builder.argsort(axis=1), axis=1)
        effects = rng.normal(0, NEIGHBOUR_SD, (count, size, size)) * weights[:, :, None]
        effects *= rng.random((count, 1, 1)) < INTERACTING
        self._tables = list(self._alone[:, None, :] + effects)
        self._tables[0] = self._tables[0][:1]
        self._start = total_time(self._tables, [0] * count)
        self._bias = rng.lognormal(0, conditions.bias or 0, alone.shape)
        self.fails = rng.random(alone.shape) < conditions.failing
        self.fails[:, 0] = False
        choices = [SiteChoice(str(number)) for number in range(size)]
        self.sites = [
            Site(name="", layers=1, builder_ms=own.min(), choices=choices) for own in by_builder
        ]

    def ratio(self, choices):
        return total_time(self._tables, choices) / self._start

    def over_optimum(self, choices):
        optimum = fastest(self._tables, [np.flatnonzero(~own) for own in self.fails])
        return self.ratio(choices) / self.ratio(optimum) - 1

    def trial(self, choices):
        given, rng, each = self._conditions, self._rng, (range(len(choices)), choices)
        if self.fails[each].any():
            return Trial(choices=choices, failure="It cannot be built.")
        times = self._alone[each]
        if given.shows_neighbours:
            times = np.array([t[a, b] for t, a, b in zip(self._tables, [0, *choices], choices)])  # noqa: B905
        shares = times * self._bias[each] * rng.lognormal(0, 0.01, len(times)) / self._start
        return Trial(
            choices=choices,
            ratio=self.ratio(choices) * rng.lognormal(0, given.noise),
            error=given.noise / 2,
            shares=[] if given.bias is None else list(shares),
        )


def tune(model, most, side_by_side=8):
    """Return the search after at most that many trials."""
    trials = []
    while len(trials) < most:
        count = min(side_by_side, most - len(trials))
        trials += map(model.trial, SiteSearch(model.sites, trials).next_trials(count))
    return SiteSearch(model.sites, trials)
