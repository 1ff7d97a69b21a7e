"""The result of `sweep`."""

from typing import Any, Literal

from msgspec import Struct

from steadyrt.records.accuracy import Accuracy
from steadyrt.records.bench import Environment, Stop
from steadyrt.records.build import Build
from steadyrt.records.columns import Column
from steadyrt.records.figures import Estimate
from steadyrt.records.machine import Place
from steadyrt.records.options import Metric
from steadyrt.records.record import Record
from steadyrt.records.run import Run

Check = Literal["run", "accuracy", "memory", "p99"]


class Configuration(Struct, kw_only=True):
    """One model with one set of options. Its figures come from `fresh_runs`, if it has any."""

    name: str
    model: str
    options: dict[str, Any]
    """All options that differ from their defaults, and its values from the grid."""
    feasible: bool | None = None
    """Whether it meets all limits. None if that is undecided."""
    decided_by: Check | None = None
    """The check that it failed, or that is undecided."""
    reason: str | None = None
    p50_ms: Estimate | None = None
    p99_ms: Estimate | None = None
    """Of all its queries. Each bound is one-sided, with a confidence of at least 95%."""
    items_per_s: Estimate | None = None
    items: float = 1
    """In one query."""
    memory_bytes: int | None = None
    accuracy: Accuracy | None = None
    build: Build | None = None
    runs: list[Run] = []
    """Its runs in the race. The first ran alone."""
    fresh_runs: list[Run] = []
    """Its runs alone, after it had become the leader of the race."""

    @property
    def counted_runs(self) -> list[Run]:
        return self.fresh_runs or self.runs

    def latencies_ms(self) -> list[Column]:
        runs = self.counted_runs
        return [run.samples.latency_ms[run.warmup_queries :] for run in runs if run.samples]


class Sweep(Record, kw_only=True, tag="sweep"):
    best: str | None = None
    """The name of the fastest configuration that was shown to meet all limits."""
    near_ties: list[str] = []
    """Others that may meet the limits, and were not shown to be slower by over the margin."""
    baseline: str | None = None
    speedup: Estimate | None = None
    """How many times as fast as the baseline the best is, in rounds of their own."""
    lock_command: list[str] = []
    configs: list[Configuration]
    metric: Metric
    item_name: str = "items"
    max_p99_ms: float | None = None
    max_memory_mib: float | None = None
    accuracy_limits: dict[str, Any] = {}
    margin: float
    risk: float | None = None
    """An upper bound on the chance that another in the race is faster by over the margin."""
    rounds: list[dict[int, float]] = []
    """For each round, the time in ms by the index in `configs`. For throughput it is per item."""
    search: str = ""
    """A digest of the models, the inputs and the options."""
    resumed: int = 0
    """The number of configurations that an interrupted sweep had checked."""
    stop: Stop | None = None
    environment: Environment
    places: list[Place] = []
    """Where it was spread over a fleet: the devices that were used. The first ran the race."""

    def named(self, name: str | None) -> Configuration | None:
        return next((one for one in self.configs if one.name == name), None)
