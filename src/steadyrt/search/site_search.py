"""Chooses the next trials of a tuning, and its best choices, from the trials so far.

Each trial changes many sites at once. A site tries each of its choices once. After that it gets
Thompson samples: its choice in the best set of choices for one draw from what is known.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import structs

from steadyrt.records.figures import Estimate
from steadyrt.records.tuning import Site, SiteChange, SiteChoice, Trial
from steadyrt.stats.site_effects import SiteEffects, fastest, total_time

# A failed trial does not say which choice failed. Its new ones are tried again, a few at a time.
_RETRY_CHANCE, _MAX_FAILURES = 0.3, 4
_REGRET_DRAWS = 30
# The result leaves the builder's choice only to save more than this share of the time.
_MIN_GAIN = 1e-4
# Each new choice is a kernel to compile, so only sites with this share of the time get more.
_MIN_SHARE, _MOST_CHOICES = 0.005, 20


class SiteSearch:
    def __init__(self, sites: Sequence[Site], trials: Sequence[Trial]) -> None:
        self._sites, self._trials, self._rng = sites, trials, np.random.default_rng(len(trials))
        self._sizes = [len(site.choices) for site in sites]
        self._effects = SiteEffects(sites, trials)
        timed = [trial.choices for trial in trials if trial.ratio]
        # A choice that the builder offers only sometimes would make rebuilds fail.
        refused = [{trial.refused.get(at) for trial in trials} for at in range(len(sites))]
        self._working = [
            sorted({0} | {own[at] for own in timed} - refused[at]) for at in range(len(sites))
        ]
        self._failures = failures = self._count_failures()
        self._untried = [
            [c for c in range(size) if c not in working and failures[at, c] < _MAX_FAILURES]
            for at, (size, working) in enumerate(zip(self._sizes, self._working, strict=True))
        ]

    def _count_failures(self) -> Counter[tuple[int, int]]:
        """Count the failed trials that each site's choice may have caused."""
        suspects = [
            {(at, c) for at, c in enumerate(trial.choices) if c not in self._working[at]}
            for trial in self._trials
            if not trial.ratio
        ]
        certain = {pair for own in suspects if len(own) == 1 for pair in own}
        counts = Counter(pair for own in suspects if not own & certain for pair in own)
        certain |= {pair for trial in self._trials for pair in trial.refused.items()}
        return counts + Counter(dict.fromkeys(certain, _MAX_FAILURES))

    def next_trials(self, count: int) -> list[list[int]]:
        """Return the choices of trials that can be built side by side."""
        untried = [list(own) for own in self._untried]
        # Without a profile, only a random order can tell the sites' effects apart.
        for own in () if any(any(trial.shares) for trial in self._trials) else untried:
            # The first batch may be the only one, so it gets the builder's fastest choices.
            most = len(own) if self._trials else count - 1
            own[:most] = self._rng.permutation(own[:most]).tolist()
        planned = [] if self._trials else [[0] * len(self._sizes)]
        while len(planned) < count:
            planned.append(self._next_trial(untried))
        return planned

    def _next_trial(self, untried: list[list[int]]) -> list[int]:
        """A trial with other settings has no profile, so it gets no new choice of another site."""
        has_settings, has_new = self._sites[0].is_settings, any(untried)
        if has_settings and untried[0]:
            return [untried[0].pop(0), *self.best()[1:]]
        allowed = [self._allowed(at, left) for at, left in enumerate(untried)]
        if has_settings and has_new:
            allowed[0] = [0]
        return fastest(self._effects.draw(self._rng), allowed)

    def _allowed(self, at: int, left: list[int]) -> list[int]:
        """Return a site's choices for one trial. A new one is removed from `left`."""
        for choice in left:
            if not self._failures[at, choice] or self._rng.random() < _RETRY_CHANCE:
                left.remove(choice)
                return [choice]
        return [*self._working[at], *(c for c in self._untried[at] if not self._failures[at, c])]

    def best(self) -> list[int]:
        """Return the choices with the least expected time. No trial need have had just these."""
        tables = [mean + _MIN_GAIN * (np.arange(mean.shape[1]) > 0) for mean in self._effects.means]
        return fastest(tables, self._working)

    def with_neighbours(self, neighbours: Mapping[tuple[int, int], list[SiteChoice]]) -> list[Site]:
        """Return the sites, with the neighbours of each one's best choice as further choices.

        `neighbours` is by site and choice. So all sites make a step of coordinate descent at once.
        """
        shares, sites = self._trials[0].shares if self._trials else [], list(self._sites)
        for at, best in enumerate(self.best() if shares else ()):
            known = {choice.name for choice in sites[at].choices}
            new = [choice for choice in neighbours.get((at, best), ()) if choice.name not in known]
            if (shares[at] or 0) >= _MIN_SHARE:
                choices = [*sites[at].choices, *new[: max(_MOST_CHOICES - len(known), 0)]]
                sites[at] = structs.replace(sites[at], choices=choices)
        return sites

    def best_tried(self) -> list[int]:
        """Return the same, but among the trials that did not fail."""
        timed = (trial.choices for trial in self._trials if trial.ratio)
        start = [0] * len(self._sizes)
        return min(timed, key=lambda own: total_time(self._effects.means, own), default=start)

    def gain_percent(self, choices: list[int]) -> float:
        return 100 * self._effects.saved([0] * len(choices), choices).value

    def changes(self, choices: list[int]) -> list[SiteChange]:
        """Return what each changed site saves while the others keep these choices, most first."""
        found = []
        for at, choice in enumerate(choices):
            if choice:
                saved = self._effects.saved([*choices[:at], 0, *choices[at + 1 :]], choices)
                ends = (100 * (end or 0) for end in (saved.low, saved.high))
                found.append(SiteChange(at, choice, Estimate(100 * saved.value, *ends)))
        return sorted(found, key=lambda change: -change.gain_percent.value)

    def expected_regret(self) -> float:
        """Return the share of the time that the unknown optimum is expected to save over `best`."""
        if any(self._untried):
            return np.inf
        best, draws = self.best(), (self._effects.draw(self._rng) for _ in range(_REGRET_DRAWS))
        gaps = [total_time(t, best) - total_time(t, fastest(t, self._working)) for t in draws]
        return float(np.mean(gaps))
