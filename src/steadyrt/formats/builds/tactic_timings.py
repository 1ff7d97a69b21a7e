"""The tactics that the builder timed, from a verbose log."""

import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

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
# TensorRT's compiler prints a table for each operation that it times, fastest first.
_OPERATION = re.compile(r"Autotuning op (.{1,500}?)(?:\(key: (0x[0-9a-fA-F]{1,64})\)|: |:?$)")
_TABLE_HEADING = "tactic_id, cost(in ms)"
_ROW = re.compile(rf"(?:\(\w+\) +)?[0-9]+, ({NUMBER}),[^,]*,[^,]*, ([^,]+)(?:, (0x\w{{1,16}}))?")
_SELECTED = re.compile(r"\(tactic hash, cost\(in ms\)\): ?(0x\w{1,16})")


class Candidate(NamedTuple):
    tactic: str | None
    """The hash that an editable timing cache takes, as 0x and 16 digits."""
    kernel: str
    time_ms: float


@dataclass
class Operation:
    """One operation inside a compiled region, with the tactics that were timed for it."""

    name: str
    key: str | None = None
    """Its entry in the timing cache. Only a build with an editable cache prints it."""
    candidates: list[Candidate] = field(default_factory=list)
    selected: str | None = None

    @property
    def kernel(self) -> str | None:
        """That of the selected tactic, or else of the fastest."""
        chosen = [one for one in self.candidates if self.selected in (None, one.tactic)]
        return chosen[0].kernel if chosen else None


@dataclass
class ComparisonRunner:
    """The tactics timed for one layer, in one combination of formats."""

    formats: list[tuple[str | None, bool]]
    """Each tensor's type, and whether it is vectorised."""
    times_ms: dict[str, float] = field(default_factory=dict)
    """By runner and tactic, since each runner numbers its own."""
    winner: str | None = None
    operations: list[Operation] = field(default_factory=list)


@dataclass
class Timings:
    contests: dict[str, list[ComparisonRunner]] = field(default_factory=dict)
    kernels: dict[str, str] = field(default_factory=dict)
    """Names by tactic."""
    operations: list[Operation] = field(default_factory=list)
    """In the log's order. One name can occur for each combination of formats."""


def read_timings(texts: list[str]) -> Timings:
    timings, contest = Timings(), ComparisonRunner([])
    layer = runner = None
    operation: Operation | None = None

    def start(new: Operation) -> Operation:
        contest.operations.append(new)
        timings.operations.append(new)
        return new

    for text in texts:
        if found := _FORMATS.match(text):
            tensors = _FORMAT.findall(found[1])
            contest, layer = (
                ComparisonRunner([(dtype_in(t), ":" in sizes) for t, sizes in tensors]),
                None,
            )
        elif found := _RUNNER.match(text):
            if layer != found[1]:
                layer, contest = found[1], ComparisonRunner(contest.formats)
                timings.contests.setdefault(layer, []).append(contest)
            runner = found[2]
        elif found := _CHOICE.match(text):
            contest.winner, layer = f"{found[1]} {tactic_id(found[2])}", None
            contest, operation = ComparisonRunner(contest.formats), None
        elif found := _OPERATION.search(text):
            operation = start(Operation(found[1], found[2]))
        elif _TABLE_HEADING in text:
            if operation is None or operation.candidates:
                operation = start(Operation(""))
        elif operation and (found := _ROW.match(text)):
            operation.candidates.append(Candidate(tactic_id(found[3]), found[2], float(found[1])))
        elif operation and (found := _SELECTED.search(text)):
            operation.selected = tactic_id(found[1])
        elif "Tactic: " in text and "Fastest" not in text:
            if (kernel := _KERNEL.search(text)) and (found := _TACTIC.search(text)):
                timings.kernels[tactic_id(found[1]) or ""] = kernel[1]
            if found := _TIME.search(text):
                key = f"{runner} {tactic_id(found[1])}"
                contest.times_ms[key] = min(float(found[2]), contest.times_ms.get(key, math.inf))
    return timings
