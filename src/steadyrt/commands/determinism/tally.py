"""Counts the trials of one level, and keeps a pair of queries that shows its difference."""

from typing import NamedTuple

from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Difference, Level
from steadyrt.stats.differences import worst


class Query(NamedTuple):
    sample: Tensors
    row: tuple[int, int] | None = None
    """The index of the row to compare, and the size of its batch."""
    poison: int | None = None
    first_sample: Tensors | None = None
    """What its process ran before anything else."""


class Counterexample(NamedTuple):
    a: Query
    b: Query
    differing_outputs: list[str]


class Tally:
    def __init__(self) -> None:
        self.tries = self.differing = 0
        self.differences: list[Difference] = []
        self.counterexample: Counterexample | None = None
        self.uncompared: dict[str, str] = {}
        self._largest = -1.0

    def add(self, found: list[Difference], a: Query, b: Query | None = None) -> None:
        """Count a trial. Keep the largest difference, which is the likeliest to occur again."""
        self.tries += 1
        if found:
            self.differing += 1
            self.differences = worst([*self.differences, *found])
            size = max(1.0 if one.of_scale is None else one.of_scale for one in found)
            if size > self._largest:
                self.counterexample = Counterexample(a, b or a, [one.output for one in found])
                self._largest = size

    def include(self, other: "Tally") -> None:
        self.tries += other.tries
        self.differing += other.differing
        self.differences = worst([*self.differences, *other.differences])
        self.counterexample = self.counterexample or other.counterexample

    def level(self, varied: str, uncompared: dict[str, str]) -> Level:
        """Return the level's result. `uncompared` are the outputs that no level can compare."""
        return Level(
            exact=not self.differing,
            varied=varied,
            tries=self.tries,
            differing_tries=self.differing,
            differences=self.differences,
            uncompared=uncompared | self.uncompared,
        )
