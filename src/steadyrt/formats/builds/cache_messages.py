"""The signs that a build did not take all its choices from its timing cache."""

import re
from collections.abc import Iterable

_REJECTED = re.compile(
    # The library, for a cache that it cannot read: damaged, or from another version.
    r"(?i)timing cache will not be used"
    # The library, for a cache from another device or another build of TensorRT.
    r"|timing cache header mismatch"
    # trtexec, when one of the library's two calls fails.
    r"|TimingCache creation failed|Failed to create I?TimingCache from|setTimingCache failed"
)
# TensorRT 8.0 also says this when it was given no cache, so alone it shows nothing.
_INVALID = "Detected invalid timing cache"
_LOADED = re.compile(r"Loaded [1-9][0-9]* bytes of timing cache")
# The cache has the GPU's UUID up to its first zero byte, so its size differs between equal cards.
_UUID_BYTES = 16


def has_new_entries(before: bytes | None, after: bytes | None) -> bool:
    return len(after or b"") > len(before or b"") + _UUID_BYTES


def cache_rejections(messages: Iterable[str]) -> list[str]:
    """Return the messages that say a timing cache was rejected, in order and without repeats.

    A build continues after most of them and succeeds, with tactics that it has timed again.
    """
    rejections = []
    loaded = False
    for message in messages:
        if _REJECTED.search(message) or (loaded and _INVALID in message):
            rejections.append(message)
        elif _LOADED.search(message):
            loaded = True
    return list(dict.fromkeys(rejections))
