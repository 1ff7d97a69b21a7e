"""The capability that `lock` and `build` need: to record a builder's choices and repeat them."""

import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from steadyrt.backends.protocol import Capability
from steadyrt.records.build import Build
from steadyrt.records.columns import Tensors
from steadyrt.records.lock import CandidateTimes, Pins

NAMED_MISSES = 20
"""The most misses that a record names."""


class BackendInfo(NamedTuple):
    """What is known before anything is built."""

    build: Build
    """Only the library, the device and the digest of a PyTorch model's weights."""
    defaults: dict[str, Any]
    """Values for the options whose defaults depend on the machine."""
    grid: dict[str, list[Any]]
    """The option values to race if the user gives no grid."""
    refusal: str | None = None
    """Why these options cannot be locked, and what to do instead."""
    tuning_refusal: str | None = "only --backend tensorrt and PyTorch's Inductor can be tuned"
    """Why this library's choices cannot be forced one by one. None if they can."""


class Pinned(NamedTuple):
    pins: Pins
    misses: list[str]
    timed: int | None = None


class LoadedModel(NamedTuple):
    kind: Literal["engine", "session", "module"]
    loaded: Any
    outputs: list[Tensors]
    """For each sample. Empty for an engine, since its file is the one that was verified."""


class Pinning(Capability):
    ACTION = "be locked"

    @abstractmethod
    def info(self) -> BackendInfo: ...

    @abstractmethod
    def pinned(self) -> Pinned:
        """Return the choices that `build` made. The task must have `pinning` set."""

    @abstractmethod
    def load_for_application(self, samples: list[Tensors]) -> LoadedModel:
        """Load the result of `build`, so that it still works after the task's folder is gone."""


class Exported(NamedTuple):
    runtime: str
    """The module that loads it."""
    settings: dict[str, Any]
    inputs: Tensors
    """The probe, in the order and types that the runtime takes."""


class Exporting(Capability):
    ACTION = "be exported"

    @abstractmethod
    def export(self, folder: Path, model_files: list[Path], probe: Tensors) -> Exported:
        """Write the files that an application loads, for the result of `build`."""


class Use(NamedTuple):
    """One place in the model that has a key."""

    place: str
    """For people."""
    name: str = ""
    """What the builder calls it."""


class TacticRecorder:
    """Records a builder's choices by key, and replays those of a lock.

    The lock need not have every key. The builder makes the other choices, and they are misses.
    """

    def __init__(self, pins: Pins | None) -> None:
        self.replays, self._pins = pins is not None, pins or Pins()
        self.locked = dict(self._pins.choices)
        self.choices: dict[str, str] = {}
        self.candidates_ms: dict[str, CandidateTimes] = {}
        self.uses: dict[str, list[Use]] = {}
        self.neighbours: dict[str, Callable[[], Iterable[str]]] = {}
        """For some keys, what lists the choices that are one step from the replayed one."""
        self.misses: list[str] = []
        self.timed = 0

    def use(self, key: str, place: str, name: str = "") -> None:
        self.uses.setdefault(key, []).append(Use(place, name))

    def place(self, key: str) -> str | None:
        """Return the first place that has this key."""
        return next((use.place for use in self.uses.get(key, ())), None)

    def recall(self, key: str) -> str | None:
        """Return the lock's choice or an earlier one of this build. None if there is neither."""
        if key in self.locked and key not in self.choices:
            self._keep(key, self.locked[key], self._pins.candidates_ms.get(key))
        return self.choices.get(key)

    def record(
        self,
        key: str,
        choice: str,
        candidates_ms: CandidateTimes | None = None,
        place: str | None = None,
    ) -> None:
        """Record the builder's choice. If the lock has another, `place` names the miss."""
        self._keep(key, choice, candidates_ms)
        if self.replays and choice != self.locked.get(key):
            self.miss(place or key)

    def _keep(self, key: str, choice: str, candidates_ms: CandidateTimes | None) -> None:
        self.choices[key] = choice
        if candidates_ms:
            self.candidates_ms[key] = candidates_ms

    def miss(self, what: str) -> None:
        if what not in self.misses:
            self.misses.append(what)


def shortlist(times_ms: dict[str, float], always: Collection[str], most: int = 8) -> CandidateTimes:
    """Return the fastest candidates and those in `always`, fastest first, without failed ones.

    A builder's times are noisy, and a tuning cannot reach a candidate that the lock does not list.
    """
    ranked = sorted((n for n in times_ms if math.isfinite(times_ms[n])), key=times_ms.__getitem__)
    kept = (name for rank, name in enumerate(ranked) if rank < most or name in always)
    return {name: round(times_ms[name], 6) for name in kept}
