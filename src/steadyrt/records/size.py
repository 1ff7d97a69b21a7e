"""A size from a source that may have rounded it."""

import math

from msgspec import Struct

MIB = 2**20


class Size(Struct, frozen=True):
    """The true size lies between these, inclusive."""

    low_bytes: int
    high_bytes: int

    @classmethod
    def exactly(cls, count: int | None) -> "Size | None":
        return None if count is None else cls(count, count)

    @classmethod
    def from_six_digits(cls, mib: float) -> "Size":
        """Return the bounds of a size that trtexec printed, with six significant digits."""
        margin = round(0.5 * 10 ** (math.floor(math.log10(mib)) - 5) * MIB)
        return cls(round(mib * MIB) - margin, round(mib * MIB) + margin)

    @classmethod
    def from_whole_mib(cls, mib: int) -> "Size":
        """Return the bounds of a size that TensorRT rounded down."""
        return cls(mib * MIB, (mib + 1) * MIB - 1)

    @classmethod
    def without_bounds(cls, count: int | None) -> "Size | None":
        """Guess the bounds, for a saved record that does not say whether a log rounded the size."""
        if not count or count < 0:
            return None
        return cls.from_six_digits(count / MIB) if count % MIB else cls.from_whole_mib(count // MIB)

    @property
    def is_exact(self) -> bool:
        return self.low_bytes == self.high_bytes

    @property
    def is_whole_mib(self) -> bool:
        """Whether the source dropped everything below a MiB."""
        return self.high_bytes - self.low_bytes >= MIB - 1

    @property
    def nearest_bytes(self) -> int | None:
        """Correct to six digits or more. None where the source gives only whole MiB."""
        return None if self.is_whole_mib else (self.low_bytes + self.high_bytes) // 2
