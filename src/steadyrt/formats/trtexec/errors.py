"""The first error in a log that names a cause."""

import re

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
_CONTINUED = 3
_LONGEST = 600


def first_error(lines: list[Line]) -> str | None:
    node = fallback = None
    for index, line in enumerate(lines):
        if line.level is None and _CRASH.search(line.text[:300]):
            return line.text[:_LONGEST]
        if line.level not in ("E", "F") or not line.text:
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
