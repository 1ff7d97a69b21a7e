"""Whether a layer's time moved between two profiles by more than noise moves it."""

from collections.abc import Iterable

from steadyrt.records.diff import Change

MIN_UNCHANGED = 5
NOISE_FACTOR = 2
SHARE_WITHOUT_REFERENCE = 0.25

Pair = tuple[float, float]


def profiled_pair(change: Change) -> Pair:
    """Its time in A and in B; 0 where a side has no such layer."""
    a_ms, b_ms = (choice.average_ms or 0 if choice else 0 for choice in (change.a, change.b))
    return a_ms, b_ms


def is_beyond_noise(pair: Pair, unchanged: Iterable[Pair]) -> bool:
    """The unchanged layers ran the same kernels in both profiles, so what they moved is noise.

    The layer has to move twice as far as each of them, in milliseconds or else in proportion: noise
    is large in milliseconds for a slow layer, and in proportion for a fast one.
    """
    a_ms, b_ms = pair
    moved_ms, time_ms = abs(b_ms - a_ms), max(a_ms, b_ms)
    references = list(filter(all, unchanged))
    if len(references) < MIN_UNCHANGED and moved_ms <= SHARE_WITHOUT_REFERENCE * time_ms:
        return False
    noises_ms = (abs(b - a) * min(1, time_ms / max(a, b)) for a, b in references)
    return moved_ms > 0 and moved_ms >= NOISE_FACTOR * max(noises_ms, default=0)
