"""A build's luck, which stands for the timing of its layers, and the cache that keeps it."""

import json
import os
import random
from pathlib import Path

from console import GPU, RELEASE, VERSION, Failed, info, log

_MAGIC = b"ptrt"
# From 10.1 trtexec reports on the cache through the library's logger.
_SOURCE = "[TRT] " if RELEASE >= (10, 1) else ""
_KIND, _FROM = ("cache", "from file:") if RELEASE >= (10, 13) else ("timing cache", "from")
_UNREADABLE = "4: The timing cache will not be used!"
_OTHER_DEVICE = "4: Timing cache header mismatch: it was made on another device."


def _next_luck():
    if name := os.environ.get("STANDIN_TRTEXEC_BUILDS"):
        path = Path(name)
        if planned := json.loads(path.read_text()):
            path.write_text(json.dumps(planned[1:]))
            return planned[0]
    return random.randrange(4)


def _complain(text):
    if os.environ.get("STANDIN_TRTEXEC_SILENT") != "1":
        log("E", f"[TRT] {text}")


def _empty():
    return {"version": VERSION, "gpu": GPU, "luck": {}}


def _read(path):
    """Return the file's cache. One that is missing, damaged or of another version is empty."""
    try:
        if RELEASE >= (8, 4):
            Path(f"{path}.lock").touch()
        content = path.read_bytes()
    except OSError:
        text = f"Could not read {_KIND} from: {path}."
        log("W", f"{_SOURCE}{text} A new {_KIND} will be generated and written.")
        return _empty()
    info(f"{_SOURCE}Loaded {len(content)} bytes of {_KIND} {_FROM} {path}")
    try:
        cache = json.loads(content[len(_MAGIC) :])
        if cache["version"] == VERSION:
            return cache
    except (ValueError, KeyError, TypeError):
        pass
    if content:
        _complain(_UNREADABLE)
    return _empty()


def _write(path, cache):
    if RELEASE >= (8, 4) and path.is_file():
        # The file is read again and merged, which fails if it is another device's.
        old = _read(path)
        if old["gpu"] != cache["gpu"]:
            _complain(_OTHER_DEVICE)
            cache = old
    content = _MAGIC + json.dumps(cache).encode()
    try:
        path.write_bytes(content)
    except OSError:
        log("W", f"{_SOURCE}Could not write timing cache to: {path}")
    else:
        info(f"{_SOURCE}Saved {len(content)} bytes of timing cache to {path}")


def choose_luck(options, key):
    name = None if options.get("noBuilderCache") else options.get("timingCacheFile")
    cache = _read(Path(name)) if name else _empty()
    if cache["gpu"] != GPU and RELEASE < (10, 1):
        _complain(_OTHER_DEVICE)
        cache = _empty()
    if key not in cache["luck"]:
        if options.get("errorOnTimingCacheMiss"):
            raise Failed("[TRT] Timing cache miss.", "Engine could not be created from network")
        cache["luck"][key] = _next_luck()
        if options.get("verbose"):
            log("V", "[TRT] Tactic: 1 Time: 0.5")
    if name:
        _write(Path(name), cache)
    return cache["luck"][key]
