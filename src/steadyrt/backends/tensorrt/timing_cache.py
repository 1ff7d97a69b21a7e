"""Attaching a timing cache to the builder, and noticing when the builder rejects it."""

from pathlib import Path
from typing import Any

from steadyrt.backends.protocol import Task
from steadyrt.backends.tensorrt.library import Library
from steadyrt.errors import InputError
from steadyrt.formats.builds.cache_messages import cache_rejections
from steadyrt.formats.files import read_bytes
from steadyrt.records.finding import Finding


def attach_cache(library: Library, config: Any, task: Task) -> tuple[Any, list[Finding]]:
    """Return the cache, or None if the build has none.

    A rejected cache is an error where the user named it. As in trtexec, `steadyrt trtexec` goes on
    without it. So does the rebuild of a lock, which is verified in any case.
    """
    if not library.dialect.times_tactics or task.options.no_timing_cache:
        return None, []
    path, locked = task.options.timing_cache, task.pins and task.pins.timing_cache
    logged = len(library.log)
    cache = config.create_timing_cache(locked or (read_bytes(Path(path)) if path else b""))
    attached = cache is not None and config.set_timing_cache(cache, False)
    said = [message for _, message in library.log[logged:]]
    if attached and not cache_rejections(said):
        return cache, []

    remedy = "Lock this device again." if locked else "Move it away to start a new one."
    message = (
        f"{library.dialect} rejected the timing cache {'in the lock' if locked else path}: it is "
        f"damaged, or from another version or GPU. {library.errors()}"
    )
    if not (locked or task.trtexec_defaults):
        raise InputError(f"{message} {remedy}")
    return None, [Finding("timing-cache-rejected", "warning", message, remedy)]
