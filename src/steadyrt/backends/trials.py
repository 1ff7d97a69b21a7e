"""The capability that `lock --tune` needs: many builds with given choices, in one process."""

from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import Capability, Runner
from steadyrt.records.build import Build
from steadyrt.records.columns import Tensors
from steadyrt.records.lock import Pins
from steadyrt.records.tuning import Site, SiteChoice


class ProfiledCall(NamedTuple):
    """One layer or kernel of a query."""

    ms: float | None
    """None if the profile does not show it."""
    layer_key: str | None
    """The choice of the layer or product that it belongs to, which decides whether it runs."""
    kernel_key: str | None = None
    """The choice of its own configuration, if it has one."""


class TrialPlan(NamedTuple):
    pins: Pins
    file: Path | None = None
    """What was built with these choices, if that is done already."""


class TrialBuild(NamedTuple):
    runner: Runner
    pins: Pins
    """The choices that the builder made, with those that it was not given."""
    profile: Callable[[LoopConfig], list[ProfiledCall]]
    neighbours: dict[str, list[SiteChoice]]
    """For some keys of `pins`, the choices that are one step from this build's."""


class TrialBuilding(Capability):
    """Its task is that of a finished build, whose files it leaves unchanged.

    A runner from `load` goes on running that build, so that it can take turns with a trial.
    """

    ACTION = "be tuned"

    @abstractmethod
    def sites(self, build: Build, samples: list[Tensors]) -> list[Site]:
        """Return the places of the build that have several choices, in running order."""

    def prepare_trials(self, trials: list[Pins], samples: list[Tensors]) -> list[TrialPlan]:
        """Do the work that is quicker in one process for all trials than in a process for each."""
        return list(map(TrialPlan, trials))

    @abstractmethod
    def build_trial(self, plan: TrialPlan, build: Build, samples: list[Tensors]) -> TrialBuild:
        """Build like `build`, but with the plan's choices."""
