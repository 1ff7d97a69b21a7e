"""The errors in a log, and the first of them that names why a run failed."""

import re
from typing import NamedTuple

from steadyrt.formats.builds.cache_messages import cache_rejections
from steadyrt.formats.trtexec.lines import Line

# trtexec follows every error with some of these.
_CONSEQUENCES = re.compile(
    r"Failed to (parse onnx file|create engine)|Parsing model failed|Engine set up failed|"
    r"Engine creation failed|Engine could not be created|Building engine failed|"
    r"Inference set up failed|Error occurred during inference|Network creation failed|"
    r"Engine deserialization failed|Assertion engine != nullptr failed|"
    r"--- (Begin|End) node ---|While parsing node number"
)
_NODE = re.compile(r"While parsing node number .{0,300}\]")
_CRASH = re.compile(
    r"Segmentation fault|^Killed$|\d Killed |Aborted \(core|Bus error|^what\(\):|^Cuda failure|"
    r"error while loading shared libraries|^Error: |^ERROR: "
)
_PLACE = re.compile(r"^(\S{1,200}:\d{1,6}: )?(ERROR: \S{1,200}:\d{1,6} In function \w+:\s*)?")
# The library and trtexec each put the error's code before one and the same message.
_CODE = re.compile(r"^(?:Error\[[0-9]{1,2}\]|[0-9]{1,2}): ")
_BUILT = re.compile(r"Engine built in |Engine generation completed|Engine Layer Information:")
_CONTINUED = 3
_LONGEST = 600


class CacheRejection(NamedTuple):
    indexes: set[int]
    """Of the lines that reject a timing cache, and of the error just before each: its cause."""
    messages: list[str]


def find_cache_rejection(lines: list[Line]) -> CacheRejection | None:
    about_caches = (line.text for line in lines if "ache" in line.text and line.text[0] != "&")
    if not (rejections := set(cache_rejections(about_caches))):
        return None
    found = {index for index, line in enumerate(lines) if line.text in rejections}
    found |= {index - 1 for index in found if index and _is_cache_error(lines[index - 1])}
    return CacheRejection(found, list(dict.fromkeys(_message(lines, i) for i in sorted(found))))


def all_errors(lines: list[Line]) -> list[str]:
    """Each different error once, in order."""
    messages = (_message(lines, index) for index, line in enumerate(lines) if _is_error(line))
    return list(dict.fromkeys(messages))


def cause_of_failure(
    lines: list[Line], rejection: CacheRejection | None, *, said_failed: bool
) -> str | None:
    """An error is no cause if the build went on after it and ended."""
    built = max((index for index, line in enumerate(lines) if _BUILT.match(line.text)), default=-1)
    survived = rejection.indexes if rejection else set()
    rest = [line for index, line in enumerate(lines) if index > built and index not in survived]
    cause = _first_error(rest)
    if said_failed and (cause is None or _CONSEQUENCES.search(cause)):
        return _first_error(lines[built + 1 :]) or _first_error(lines)
    return cause


def _is_error(line: Line) -> bool:
    return line.level in ("E", "F") and bool(line.text)


def _is_cache_error(line: Line) -> bool:
    return _is_error(line) and bool(re.search("Cache|Serialization", line.text))


def _message(lines: list[Line], index: int) -> str:
    text = _CODE.sub("", lines[index].text)
    rest = _continuation(lines[index + 1 : index + 1 + _CONTINUED]) if text.endswith(":") else []
    return " ".join([text, *rest]).strip()[:_LONGEST]


def _first_error(lines: list[Line]) -> str | None:
    node = fallback = None
    for index, line in enumerate(lines):
        if line.level is None and _CRASH.search(line.text[:300]):
            return line.text[:_LONGEST]
        if not _is_error(line):
            continue
        following = lines[index + 1 : index + 1 + _CONTINUED]
        # The builder reports a tactic that failed as an error, and goes on without it.
        if "Skipping tactic" in " ".join(other.text for other in (line, *following)):
            continue
        if not _CONSEQUENCES.search(line.text):
            rest = _continuation(following) if line.text.endswith(":") else []
            text = " ".join([_PLACE.sub("", line.text), *rest]).strip()
            return (f"{node}: {text}" if node else text)[:_LONGEST]
        if found := _NODE.search(line.text):
            node = found[0]
        elif "---" not in line.text:
            fallback = fallback or line.text[:_LONGEST]
    return node or fallback


def last_step(lines: list[Line]) -> str | None:
    steps = (line.text for line in reversed(lines) if line.level in ("I", "W") and line.text)
    return next(steps, "")[:200] or None


def _continuation(following: list[Line]) -> list[str]:
    texts = []
    for line in following:
        if line.level or line.text.startswith("&&&&"):
            break
        texts.append(line.text)
    return texts
