"""The tries at one level, and a pair of queries that shows its difference."""

from typing import NamedTuple

from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import Difference, Level
from steadyrt.stats.differences import worst


class Query(NamedTuple):
    sample: Tensors
    row: tuple[int, int] | None = None
    """The one that counts, and the size of its batch."""
    poison: int | None = None


class Counterexample(NamedTuple):
    a: Query
    b: Query
    outputs: list[str]
    """Those that differed."""


class Tally:
    def __init__(self) -> None:
        self.tries = self.differing = 0
        self.differences: list[Difference] = []
        self.witness: Counterexample | None = None
        self.uncompared: dict[str, str] = {}
        self._largest = -1.0

    def add(self, found: list[Difference], a: Query, b: Query | None = None) -> None:
        """The largest difference is the witness: it is the likeliest to show again."""
        self.tries += 1
        if found:
            self.differing += 1
            self.differences = worst([*self.differences, *found])
            size = max(1.0 if one.of_scale is None else one.of_scale for one in found)
            if size > self._largest:
                self.witness = Counterexample(a, b or a, [one.output for one in found])
                self._largest = size

    def include(self, other: "Tally") -> None:
        self.tries += other.tries
        self.differing += other.differing
        self.differences = worst([*self.differences, *other.differences])
        self.witness = self.witness or other.witness

    def level(self, varied: str, uncompared: dict[str, str]) -> Level:
        """`uncompared` are the outputs that no level can compare."""
        return Level(
            exact=not self.differing,
            varied=varied,
            tries=self.tries,
            differing_tries=self.differing,
            differences=self.differences,
            uncompared=uncompared | self.uncompared,
        )
