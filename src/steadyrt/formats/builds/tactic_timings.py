"""The tactics that the builder timed, from a verbose log."""

import math
import re
from dataclasses import dataclass, field

from steadyrt.formats.builds.vocabulary import dtype_in, tactic_id
from steadyrt.formats.numbers import NUMBER

_ID = r"(-?\w{1,20})"
_FORMATS = re.compile(r"\*+ Autotuning (?:format combination|Reformat): ?(.*)")
_FORMAT = re.compile(r"\b([A-Za-z]\w{1,12})\(([^()]{0,500})")
_RUNNER = re.compile(r"-+ Timing Runner: (.*) \((\w+)[^()]*\)$")
_TIME = re.compile(rf"Tactic: {_ID} [Tt]ime:? ({NUMBER})(?:$|\s)")
_KERNEL = re.compile(r"Tactic Name: (\S+)")
_TACTIC = re.compile(rf"Tactic: {_ID}")
_CHOICE = re.compile(rf">+ Chose Runner Type: (\w+) Tactic: {_ID}")
# The first row of the table of kernels that TensorRT's compiler timed for one operation.
_TABLE_HEADING = "tactic_id, cost(in ms)"


@dataclass
class Contest:
    """The tactics timed for one layer, in one combination of formats."""

    formats: list[tuple[str | None, bool]]
    """Each tensor's type, and whether it is vectorised."""
    times_ms: dict[str, float] = field(default_factory=dict)
    """By runner and tactic, since each runner numbers its own."""
    winner: str | None = None
    inner_kernels: list[str] = field(default_factory=list)


@dataclass
class Timings:
    contests: dict[str, list[Contest]] = field(default_factory=dict)
    kernels: dict[str, str] = field(default_factory=dict)
    """Names by tactic."""


def read_timings(texts: list[str]) -> Timings:
    timings, contest = Timings(), Contest([])
    layer = runner = None
    for previous, text in zip(["", *texts], texts, strict=False):
        if found := _FORMATS.match(text):
            tensors = _FORMAT.findall(found[1])
            contest, layer = Contest([(dtype_in(t), ":" in sizes) for t, sizes in tensors]), None
        elif found := _RUNNER.match(text):
            if layer != found[1]:
                layer, contest = found[1], Contest(contest.formats)
                timings.contests.setdefault(layer, []).append(contest)
            runner = found[2]
        elif found := _CHOICE.match(text):
            contest.winner, layer = f"{found[1]} {tactic_id(found[2])}", None
            contest = Contest(contest.formats)
        elif _TABLE_HEADING in previous and len(cells := text.split(",")) > 4:
            contest.inner_kernels.append(cells[4].strip())
        elif "Tactic: " in text and "Fastest" not in text:
            if (kernel := _KERNEL.search(text)) and (found := _TACTIC.search(text)):
                timings.kernels[tactic_id(found[1]) or ""] = kernel[1]
            if found := _TIME.search(text):
                key = f"{runner} {tactic_id(found[1])}"
                contest.times_ms[key] = min(float(found[2]), contest.times_ms.get(key, math.inf))
    return timings
