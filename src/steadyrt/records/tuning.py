"""The search of `lock --tune`: where a kernel can be chosen, what was tried, and what it gained."""

from msgspec import Struct

from steadyrt.records.comparison import Verdict
from steadyrt.records.figures import Estimate
from steadyrt.records.lock import Pins


class SiteChoice(Struct, frozen=True):
    name: str
    pins: dict[str, str] = {}
    """The entries of `Pins.choices` that it sets. The first choice of a site sets none."""


class Site(Struct, frozen=True, kw_only=True):
    """A layer, or several equal ones, with the kernels to try for it."""

    name: str
    layers: int
    builder_ms: float
    """The builder's own time for its choice, over all these layers."""
    choices: list[SiteChoice]
    """The first is that of the build from which the tuning starts."""
    is_settings: bool = False
    """Its choices change how all kernels are launched. Only the first site can be such a site."""

    @property
    def keys(self) -> set[str]:
        return {key for choice in self.choices for key in choice.pins}


class Trial(Struct, kw_only=True):
    """One build, timed in turns with the build from which the tuning starts."""

    choices: list[int]
    """For each site, an index into its choices."""
    ratio: float | None = None
    """Its time divided by the starting build's. None if it failed."""
    error: float = 0.0
    """The standard error of that ratio."""
    shares: list[float | None] = []
    """Each site's time in a profile, as a share of the starting build's time.

    It is empty for a trial with other settings, whose profile cannot be compared with the start's.
    """
    failure: str | None = None
    refused: dict[int, int] = {}
    """By site, each planned choice that the builder did not offer. `choices` has what it took."""


class SiteChange(Struct, frozen=True):
    site: int
    choice: int
    gain_percent: Estimate
    """The whole model's time that this change saves, estimated from the trials."""


class Tuning(Struct, kw_only=True):
    start: int
    """The number of the candidate from which it starts."""
    sites: list[Site] = []
    """In the order in which a query reaches them."""
    trials: list[Trial] = []
    pins: Pins | None = None
    """Until the trials end: the start's choices, and the builder's for kernels that it lacks."""
    failure: str | None = None
    took_s: float = 0.0
    converged: bool = False
    """More trials were not expected to gain anything."""
    best_percent: float = 0.0
    """The time that the best choices save, estimated from the trials."""
    changes: list[SiteChange] = []
    """Where the tuned candidate differs from the start."""
    candidate: int | None = None
    """The number of the tuned candidate, if one passed all checks and was measured."""
    gain_percent: Estimate | None = None
    verdict: Verdict | None = None
    """These two compare that candidate with the start, in fresh runs."""
    eager_gain_percent: Estimate | None = None
    """The time that eager PyTorch saves over the winner, in fresh runs."""

    @property
    def is_whole(self) -> bool:
        """Whether every trial fits the sites."""
        sizes = [len(site.choices) for site in self.sites]
        return all(
            len(trial.choices) == len(sizes)
            and len(trial.shares) in (0, len(sizes))
            and all(0 <= c < size for c, size in zip(trial.choices, sizes, strict=True))
            for trial in self.trials
        )
