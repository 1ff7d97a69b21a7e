"""Removes home folders and host names from what is saved for others to read."""

import json
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from msgspec import Struct, structs

from steadyrt.records.machine import Place

T = TypeVar("T")

HOME, OTHER_HOME, HOST = "~", "~user", "HOST"

_NAME = r"""[^\s/\\"'`,;:()]+"""
# A path does not follow a part of a name, but it may follow the n of JSON's escaped line break.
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
    """Replace a home folder. An ONNX node's name, such as /root/conv/Conv, is left alone."""
    if home and path.startswith(f"{home}/"):
        inside = path.removeprefix(home)
        if os.path.lexists(home + "/".join(inside.split("/")[:2])):
            return HOME + inside
    found = _IN_A_HOME.match(path)
    if found and (not found[1] or os.path.lexists(found[0])):
        return OTHER_HOME + path[found.end() :]
    return path


def anonymous_copy(record: T) -> T:
    """Return a copy of a record without home folders, and with numbers for host names."""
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

    copy: T = _rewrite_all(record, rewrite)
    return copy


def _places(value: Any) -> Iterator[Place]:
    if isinstance(value, Place):
        yield value
    elif isinstance(value, list | Struct):
        for part in value if isinstance(value, list) else structs.astuple(value):
            yield from _places(part)


def _rewrite_all(value: Any, rewrite: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return rewrite(value)
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        # Together, since a flag and its value are two words.
        return json.loads(rewrite(json.dumps(value, ensure_ascii=False)))
    if isinstance(value, list | tuple):
        return type(value)(_rewrite_all(part, rewrite) for part in value)
    if isinstance(value, dict):
        return {
            _rewrite_all(key, rewrite): _rewrite_all(part, rewrite) for key, part in value.items()
        }
    if isinstance(value, Struct):
        fields = structs.asdict(value).items()
        return structs.replace(
            value, **{name: _rewrite_all(part, rewrite) for name, part in fields}
        )
    return value
