"""Taking home folders and host names out of what is saved for others to read."""

import json
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from msgspec import Struct, structs

from steadyrt.records.fleet import Place

T = TypeVar("T")

HOME, OTHER_HOME, HOST = "~", "~user", "HOST"

_NAME = r"""[^\s/\\"'`,;:()]+"""
# Before a path stands anything but a part of a name. In JSON, that can be the n of a line break.
_PATH = re.compile(rf"/(?:(?<![\w/.~+-]/)|(?<=\\[nt]/))(?:{_NAME}/)*{_NAME}")
_IN_A_HOME = re.compile(r"(.*?)/(?:home|Users)/[^/]*[^/.]")
_WINDOWS_HOME = re.compile(r"""(?i)[A-Z]:\\{1,2}Users\\{1,2}[^\\"]+""")
_ADDRESS = re.compile(r"""((?:tcp|tls|ucx|wss?)://)(?:\[[^\]\s]*\]|[^\s:/"']+)""")
_SCHEDULER = re.compile(r"""(--scheduler(?:=|",\s*")|scheduler=')(?!\w+://)[\w.-]+""")


def anonymous(text: str) -> str:
    """Return plain text or JSON with `~` for the home folder, and with no cluster's address."""
    home = os.path.expanduser("~").rstrip("/")  # noqa: PTH111  # Path.home can raise.
    if home.count("/") > 1:
        start = re.escape(home)
        text = re.sub(rf"{start}(?<![\w.~-]{start})(?![\w-]|\.\w)", HOME, text)
    text = _PATH.sub(lambda path: _without_home(path[0], home), text)
    if ":\\" in text:
        text = _WINDOWS_HOME.sub(HOME, text)
    if "://" in text:
        text = _ADDRESS.sub(rf"\1{HOST}", text)
    return _SCHEDULER.sub(rf"\1{HOST}", text) if "scheduler" in text else text


def _without_home(path: str, home: str) -> str:
    """An ONNX node's name looks like a path too, as in /root/conv/Conv, but names no folder."""
    if home and path.startswith(f"{home}/"):
        inside = path.removeprefix(home)
        if os.path.lexists(home + "/".join(inside.split("/")[:2])):
            return HOME + inside
    found = _IN_A_HOME.match(path)
    if found and (not found[1] or os.path.lexists(found[0])):
        return OTHER_HOME + path[found.end() :]
    return path


def anonymous_copy(record: T) -> T:
    """Return a record in which every text is `anonymous`, and hosts have numbers for names."""
    places = {place for place in _places(record) if not re.fullmatch(r"host\d+", place.host)}
    hosts = sorted({place.host for place in places})
    numbered = {host: f"host{number}" for number, host in enumerate(hosts, 1)}
    # A host's name alone can be a common word, so it is replaced only within a device's name.
    devices = {p.name: p.name.replace(p.host, numbered[p.host], 1) for p in places}
    names = re.compile(rf"(?<![\w.-])(?:{'|'.join(map(re.escape, devices))})(?!\w)")

    def rewrite(text: str) -> str:
        if devices:
            text = names.sub(lambda name: devices[name[0]], text)
        return anonymous(text) if "/" in text or ":" in text else text

    copy: T = _rewritten(record, rewrite)
    return copy


def _places(value: Any) -> Iterator[Place]:
    if isinstance(value, Place):
        yield value
    elif isinstance(value, list | Struct):
        for part in value if isinstance(value, list) else structs.astuple(value):
            yield from _places(part)


def _rewritten(value: Any, rewrite: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return rewrite(value)
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        # Together, since a flag and its value are two words.
        return json.loads(rewrite(json.dumps(value, ensure_ascii=False)))
    if isinstance(value, list | tuple):
        return type(value)(_rewritten(part, rewrite) for part in value)
    if isinstance(value, dict):
        return {_rewritten(key, rewrite): _rewritten(part, rewrite) for key, part in value.items()}
    if isinstance(value, Struct):
        fields = structs.asdict(value).items()
        return structs.replace(value, **{name: _rewritten(part, rewrite) for name, part in fields})
    return value
