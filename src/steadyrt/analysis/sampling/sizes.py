"""The sizes of a build, as closely as its files or its builder give them."""

from collections.abc import Iterable

from steadyrt.records.sampling import SampledBuild
from steadyrt.records.size import Size


def closest(sizes: Iterable[Size | None]) -> Size | None:
    """Of several statements of one size, the least rounded."""
    known = filter(None, sizes)
    return min(known, key=lambda s: (s.high_bytes - s.low_bytes, -s.low_bytes), default=None)


def engine_size(build: SampledBuild) -> Size | None:
    stated = closest(run.read.engine_size for run in build.runs if run.read)
    return stated or _from_count(build, build.engine_bytes)


def memory_size(build: SampledBuild) -> Size | None:
    stated = closest(run.read.memory_size for run in build.runs if run.read)
    return stated or _from_count(build, build.memory_bytes)


def _from_count(build: SampledBuild, count: int | None) -> Size | None:
    """Only a build that steadyrt made has sizes that are known to be exact."""
    return Size.exactly(count or None) if build.build else Size.without_bounds(count)
