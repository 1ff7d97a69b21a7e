"""Where two sides differ in how they were measured, though the user did not ask for that."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

from steadyrt.analysis.sampling.conditions import differing
from steadyrt.analysis.sampling.levels import runs_of
from steadyrt.analysis.sampling.like_runs import workload
from steadyrt.formats.shapes import format_shape
from steadyrt.records.build import Build, Input, Model
from steadyrt.records.comparison import Difference, Side
from steadyrt.records.options import CACHE_OPTIONS, LOOP_OPTIONS, Options

SHAPES = "input shapes"
SHAPE_OPTIONS = {"shapes", "min_shapes", "opt_shapes", "max_shapes", "optimization_profile"}
_RUNTIME = {"backend", "provider", "lock"}
# The flags with which a side asks to differ in a condition.
_ASKED_BY = {
    SHAPES: {"inputs", *SHAPE_OPTIONS},
    "inputs": {"inputs"},
    "device": {"device", "dla_core", *_RUNTIME},
    "threads": {"threads", "lock"},
    "CUDA graph": {"cuda_graph", *_RUNTIME},
    "data transfers": {"transfers", *_RUNTIME},
    "spin wait": {"spin_wait", *_RUNTIME},
    "pipelining": {"pipelined"},
    "streams": {"streams"},
}
# Either a condition shows their effect, or they name a file, or they leave the time as it is.
_NOT_COMPARED = {
    *(*SHAPE_OPTIONS, *LOOP_OPTIONS, *CACHE_OPTIONS, *_RUNTIME, "device", "threads"),
    *("plugins", "dynamic_plugins", "seed", "profiling_verbosity"),
}
_MADE_UP = re.compile(r"random, |the (model|profile)'s |zeros$|ones$|0, 1, 2, ")
_SHOWN = 4


class Conditions(NamedTuple):
    """Of one build. Files give no model and no build."""

    known: Mapping[str, str]
    model: Model | None
    build: Build | None


def find_differences(
    sides: Sequence[Side], builds: Mapping[str, Sequence[Conditions]]
) -> list[Difference]:
    """Compare each side with the first. `builds` holds each side's, by its label."""
    a, *others = sides
    return [found for b in others for found in _between(a, b, builds[a.label], builds[b.label])]


def mixed_runs(sides: Sequence[Side]) -> Iterator[Difference]:
    """Where a side's own runs differ, its mean depends on how many it has of each kind."""
    for side in sides:
        runs = [(run.source, workload(run.read)) for run in runs_of(side.builds) if run.read]
        for name, holders in differing(runs).items():
            text = f"{name} ({_listed(set(holders))} among the runs of {side.label})"
            for other in sides[1:] if side is sides[0] else [side]:
                yield Difference(other.label, _slug(name), text)


def _slug(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.lower())


def _between(
    a: Side, b: Side, of_a: Sequence[Conditions], of_b: Sequence[Conditions]
) -> Iterator[Difference]:
    def differ(name: str, in_a: str, in_b: str) -> Difference:
        return Difference(b.label, _slug(name), f"{name} ({in_a} in A, {in_b} in {b.label})")

    own = {*a.own_options, *b.own_options}
    ours, theirs = _values(a, of_a), _values(b, of_b)
    # A batch that nobody chose is no answer to the shapes that the baseline was given.
    defaulted = any(given.filled_axes for one in of_b if one.build for given in one.build.inputs)
    for name, values in ours.items():
        asking = set(b.own_options) if name == SHAPES and defaulted else own
        if theirs.get(name, values) != values and not asking & _ASKED_BY.get(name, set()):
            yield differ(name, _listed(values), _listed(theirs[name]))

    if "inputs" not in own and ours.get("inputs") == theirs.get("inputs"):
        before, now = _digests(of_a), _digests(of_b)
        if changed := {key[0] for key in before.keys() & now.keys() if before[key] != now[key]}:
            text = f"inputs (the same file names, but other values for {_listed(changed)})"
            yield Difference(b.label, "inputs", text)

    if a.live != b.live and a.options and b.options and _builds_alike(of_a[0], of_b[0]):
        given = (a.options.given() | b.options.given()) - _NOT_COMPARED - own
        for name in () if "lock" in own else sorted(given):
            if getattr(a.options, name) != getattr(b.options, name):
                yield differ(name.replace("_", "-"), _said(a.options, name), _said(b.options, name))

    for side, conditions in ((a, of_a), (b, of_b)):
        findings = (finding for one in conditions if one.build for finding in one.build.findings)
        if any(finding.id == "cuda-graph-failed" for finding in findings):
            text = f"CUDA graph (asked for in {side.label}, and not captured)"
            yield Difference(b.label, "cuda-graph", text)


def _values(side: Side, builds: Sequence[Conditions]) -> dict[str, set[str]]:
    values = defaultdict(set)
    for known, _, build in builds:
        for name, value in known.items():
            if name != SHAPES:
                values[name].add(value)
            elif build:
                values[name] |= {format_shape(s) for given in build.inputs for s in given.shapes}
            else:
                values[name].update(re.split(",| and ", value))
        if build:
            # A record holds no values, only their file's name or the numbers that were typed.
            own = (given for given in build.inputs if not _MADE_UP.match(given.source))
            values["inputs"] |= set(map(_source, own)) or {"made-up values"}
        if build and not build.device and side.options:
            values["threads"].add(_said(side.options, "threads"))
    return dict(values)


def _digests(builds: Sequence[Conditions]) -> dict[tuple[str, str], str]:
    """By name and type, since a file's values are converted to the type of each model."""
    inputs = (given for one in builds if one.build for given in one.build.inputs)
    return {(one.name, one.dtype): one.values_sha256 for one in inputs if one.values_sha256}


def _source(given: Input) -> str:
    name = PurePath(given.source).name
    return f"{given.samples:,} samples from {name}" if given.samples > 1 else name


def _builds_alike(a: Conditions, b: Conditions) -> bool:
    """Another library, or a finished engine, does not take the same options."""
    if not (a.model and a.build and b.model and b.build):
        return False
    return (a.model.kind, a.build.library) == (b.model.kind, b.build.library)


def _said(options: Options, name: str) -> str:
    value = getattr(options, name)
    if isinstance(value, bool):
        return "on" if value else "off"
    return "default" if value in (None, {}) else str(value)


def _listed(values: set[str]) -> str:
    listed = " and ".join(sorted(values)[:_SHOWN])
    return f"{listed} and {len(values) - _SHOWN} more" if len(values) > _SHOWN else listed
