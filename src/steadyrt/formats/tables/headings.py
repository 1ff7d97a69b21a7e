"""What a column's heading says of it."""

import re
from typing import Literal, NamedTuple

from steadyrt.formats.tables.cells import unit_named

Role = Literal["latency", "compute", "time", "start", "group", "other"]
# The roles of a column that may hold the queries' times, the likeliest first.
TIMES: tuple[Role, ...] = ("latency", "compute", "time")

_WORD = re.compile(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])|%")
_RATE = re.compile(r"(?i)(?<!time)(?<!latency)(/|[ _]per[ _])s(ec|econd)?\b")
_Rules = tuple[tuple[Role, str], ...]
_QUANTITIES: _Rules = (
    ("other", r"%|fps|qps|throughput|rate|percent|util\w*|mhz|clock|power|temp|temperature|loss"),
    ("other", r"accuracy|mem|memory|size|count|per"),
)
_ABOUT_TIME: _Rules = (
    ("latency", r"end to end|e e"),
    ("start", r"start\w*|timestamp|begin"),
    ("other", r"end|date|std|stdev|min|max"),
    ("time", r"enqueue|h d|d h|(pre|post)(proc\w*)?"),
    ("latency", r"laten\w*|lat"),
    ("compute", r"compute|gpu"),
    ("time", r"infer\w*|duration|elapsed|times?|timings?|runtime|took"),
)
_LABELS: _Rules = (
    ("group", r"run|process|trial|build|model|engine|variant|config|backend|precision|batch"),
    ("group", r"device|side|record(?! (id|no|number) )"),
    ("other", r"i|n|no|id|idx|index|iter\w*|step|query|sample|frame|row"),
)


class Heading(NamedTuple):
    text: str = ""
    role: Role | None = None
    unit: str | None = None


def read_heading(text: str) -> Heading:
    words = [word.lower() for word in _WORD.findall(text[:200])]
    # In queries/s the second is not the column's unit.
    if _RATE.search(text[:200]):
        return Heading(text, "other")
    unit = next(filter(None, map(unit_named, reversed(words))), None)
    phrase = f" {' '.join(words)} "
    # With a unit of time, "time per batch (ms)" is a time whatever else it says.
    rules = _ABOUT_TIME if unit else (*_QUANTITIES, *_ABOUT_TIME, *_LABELS)
    roles = (role for role, names in rules if re.search(rf" (?:{names}) ", phrase))
    return Heading(text, next(roles, "time" if unit else None), unit)
