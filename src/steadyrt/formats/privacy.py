"""Taking home folders and cluster addresses out of what is saved for others to read."""

import json
import os
import re
from typing import Any, TypeVar

from msgspec import Struct, structs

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


def anonymous_copy(value: T) -> T:
    """Return a record, or a part of one, in which every text is `anonymous`."""
    copy: Any = value
    if isinstance(value, str):
        copy = anonymous(value) if "/" in value or ":" in value else value
    elif isinstance(value, list) and all(isinstance(word, str) for word in value):
        # Together, since a flag and its value are two words.
        copy = json.loads(anonymous(json.dumps(value, ensure_ascii=False)))
    elif isinstance(value, list | tuple):
        copy = type(value)(map(anonymous_copy, value))
    elif isinstance(value, dict):
        copy = {anonymous_copy(key): anonymous_copy(part) for key, part in value.items()}
    elif isinstance(value, Struct):
        copy = structs.replace(value, **anonymous_copy(structs.asdict(value)))
    return copy  # type: ignore[no-any-return]
