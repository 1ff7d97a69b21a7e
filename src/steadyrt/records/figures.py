"""The two forms that a measured figure takes."""

from msgspec import Struct


class Estimate(Struct, frozen=True):
    """A value with its 95% interval. The bounds are None when the data cannot give them."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def margin(self) -> float | None:
        """The distance to the farther bound, as a share of the value."""
        if self.low is None or self.high is None or self.value == 0:
            return None
        return max(self.high - self.value, self.value - self.low) / self.value

    def inverse(self, factor: float = 1.0) -> "Estimate":
        """Return `factor` divided by this. A bound at or below zero has no inverse."""
        low, high = (factor / end if end and end > 0 else None for end in (self.high, self.low))
        return Estimate(factor / self.value, low, high)


class Summary(Struct, frozen=True):
    """A description of the values seen, by trtexec's formulas. It claims nothing beyond them."""

    min: float
    max: float
    mean: float
    median: float
    p90: float
    p95: float
    p99: float
