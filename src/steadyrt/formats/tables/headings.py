"""Reads a column's role, unit and statistic from its heading."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from steadyrt.formats.tables.cells import parse_unit

Role = (
    Literal["latency", "compute", "time", "statistic", "step", "start", "rate", "unit", "other"]
    | Literal["query", "repeat", "setting", "label", "layer", "kernel", "launches", "share"]
)
# The roles of a column of durations. A `statistic` is a mean or a percentile of several queries,
# and a `step` is a part of a query.
TIMES: tuple[Role, ...] = ("latency", "compute", "time", "statistic", "step")
NAMES: tuple[Role, ...] = ("setting", "layer", "kernel")

_WORD = re.compile(r"[A-Z]?[^\WA-Z_]+(?:'s)?|[A-Z][A-Z\d]*(?![a-z])|%")
_RATE = re.compile(r"(?i)(?<!time)(?<!latency)(?<! )(/|[ _.]per[ _])(s|sec|[mun]?second)\b")
_DURATION = (
    r"laten[a-z]*|infer[a-z]*|duration|elapsed|times?|timings?|runtime|walltime|took|compute|e2e"
)
_QUERY = (
    r"i|n|no|nr|id|idx|index|it|iter\w*|step|query|sample|frame|row|call|req|request|ima?ge?|im|"
    r"file(name)?|path|input|prompt|text|seq"
)
_STATISTIC = re.compile(
    r" (?:(?P<mean>avg|average|mean)|(?P<median>median|med|p50)|(?P<min>min|minimum|best)"
    r"|(?P<max>max|maximum|worst)|p(?P<rank>\d\d+)|(?P<ordinal>\d\d)(?:th| %| percentile)) "
)
# After only such words, a last "s" is a unit. In latency_vit_s it may be a model's size.
_PLAIN = re.compile(
    rf"{_DURATION}|{_QUERY}|t|start|timestamp|in|per|batch|total|wall|gpu|cpu|host|end|to|lat|"
    r"mean|avg|p\d+"
)
_Rules = tuple[tuple[Role, str], ...]
_WITHOUT_UNIT: _Rules = (
    ("unit", r"units?"),
    ("launches", r"instances|launches|calls"),
    ("setting", r"batch ?size|bs|imgsz|resolution|threads|streams|concurrency|workers"),
    ("setting", r"(power|nvp) model?|(gpu|device) (id|index|name)"),
    ("other", r"fps|qps|throughput|rate|util\w*|load|usage|[gm]hz|freq\w*|clock|power|temp\w*"),
    ("other", r"loss|acc|accuracy|score|mem|memory|[kmg]i?b|bytes|count|m?w|energy|speedup|ratio"),
)
_OF_TIME: _Rules = (
    ("other", r"%|pct|percent\w*(?<!ile)|std\w*|var|jitter|cum\w*|running|rolling|moving|ema"),
    ("other", r"timeout|interval|period|sleep\w*|idle|uptime|eta"),
    ("other", r"budget|deadline|target|limit|threshold|sla"),
    ("other", r"load\w*|buil[dt]\w*|compil\w*|export\w*|init\w*|setup|train\w*|warm ?up|download"),
    ("latency", r"end to end|e2e"),
    ("start", r"start\w*|timestamps?|begin|ts|^t(?= \S+ $)"),
    ("other", r"end|date\w*"),
    ("step", r"enqueue|queue|wait\w*|h2d|d2h|copy|nms|(pre|post)(proc\w*)?"),
    ("latency", r"laten\w*"),
    ("compute", r"compute|gpu times?"),
    ("time", _DURATION),
)
_WITH_UNIT: _Rules = (("latency", "lat"), ("compute", "gpu"), ("time", r"\S+"))
_LABELS: _Rules = (
    ("layer", r"layers?|op|operator|module"),
    ("kernel", r"kernels?|demangled name"),
    ("setting", r"models?|engine|variant|config\w*|backend|framework|provider|format|method"),
    ("setting", r"precision|dtype|device|side|phase|stage|mode|version"),
    ("repeat", r"run|process|trial|round|rep|repeat|batch|record(?! (id|no|number) )"),
    ("label", r"gpu|size|shape|len|length"),
    ("label", r"class\w*|label|categor\w*|pred\w*|truth|result|correct|status"),
    ("query", rf"(?:{_QUERY})s?"),
)


class Heading(NamedTuple):
    text: str = ""
    role: Role | None = None
    unit: str | None = None
    statistic: str | None = None
    """mean, median, min, max, or a percentile such as p99."""


@lru_cache(4096)
def read_heading(text: str) -> Heading:
    # In queries/s the second is not the column's unit.
    if _RATE.search(text[:200]):
        return Heading(text, "other")
    words = [word.lower() for word in _WORD.findall(text[:200])]
    phrase, unit = f" {' '.join(words)} ", _unit(text[:200], words)
    if phrase == " build ":
        return Heading(text, "repeat")
    rules = (*_OF_TIME, *_WITH_UNIT) if unit else (*_WITHOUT_UNIT, *_OF_TIME, *_LABELS)
    roles = (role for role, names in rules if re.search(rf"(?:^ ?| )(?:{names}) ", phrase[1:]))
    role = next(roles, None)
    if role in TIMES and role != "step" and (found := _STATISTIC.search(phrase)):
        rank = found["rank"] or found["ordinal"]
        if rank and (decimals := re.search(rf"{rank}[._](\d+)", text)):
            rank += decimals[1]
        name = f"p{rank[:2]}.{rank[2:]}".rstrip(".") if rank else str(found.lastgroup)
        return Heading(text, "statistic", unit, {"p50": "median", "p10.0": "max"}.get(name, name))
    return Heading(text, role, unit)


def is_plain(text: str) -> bool:
    """Return whether the heading has no qualifier, unlike network_latency or latency_threshold."""
    words = (word.lower() for word in _WORD.findall(text[:200]))
    return all(parse_unit(word) or _PLAIN.fullmatch(word) for word in words)


def _unit(text: str, words: list[str]) -> str | None:
    """Return the unit, if there is exactly one. "US", "ViT-S" and "model(s)" contain none."""
    units: set[str | None] = set()
    for word in _WORD.findall(text):
        bracketed = any(f"{start}{word}{end}" in text for start in "([" for end in ")]/")
        if word.lower() == "s":
            rest = [other for other in words if other != "s"]
            known = all(map(_PLAIN.fullmatch, rest)) and not re.search(r"^\w+\(s\)$", text)
            named = re.search(
                rf"(?i:{_DURATION})(?:\(s\)|.* [(\[]s[)\]/]|(?:_| in )s(?![^\W_]))", text
            )
            units |= {"s"} if known or named else set()
        elif not word.isupper() or len(word) > 2 or bracketed or text.isupper():
            units |= {parse_unit(word)} - {None}
    return units.pop() if len(units) == 1 else None
