"""What the user asks of a comparison."""

from collections.abc import Sequence
from typing import NamedTuple

from steadyrt.records.comparison import Difference
from steadyrt.records.options import Metric


class Question(NamedTuple):
    metric: Metric
    margin: float
    limit: float | None = None
    """The slowdown that fails the gate."""
    allowed: Sequence[str] = ()
    """The names of the differences and gaps that the user accepts."""
    drift: float | None = None
    build_sd: float | None = None
    """These two are shares, and None where the user does not say."""

    def obstacles(self, differences: Sequence[Difference]) -> list[Difference]:
        return [found for found in differences if found.name not in self.allowed]
