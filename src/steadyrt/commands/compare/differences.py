"""Finds where sides differ in how they were measured, although the user did not ask for that."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from statistics import median

from steadyrt.analysis.sampling.conditions import differing, workload
from steadyrt.analysis.sampling.run_means import runs_of
from steadyrt.formats.shapes import format_shape
from steadyrt.records.build import Input
from steadyrt.records.comparison import Difference, Side
from steadyrt.records.options import (
    CACHE_OPTIONS,
    LOOP_OPTIONS,
    PROGRAM_OPTIONS,
    RANGE_OPTIONS,
    Options,
)

SHAPES = "input shapes"
SHAPE_OPTIONS = {"shapes", "batch", *RANGE_OPTIONS, "optimization_profile"}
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
    *("plugins", "dynamic_plugins", "seed", "profiling_verbosity", *PROGRAM_OPTIONS),
}
_GENERATED = re.compile(r"random, |the (model|profile)'s |zeros$|ones$|0, 1, 2, ")
_SHOWN = 4
# No process is this much slower than a similar one. Such a file contains something else.
_OUTLIER_FACTOR = 10


def find_differences(sides: Sequence[Side]) -> list[Difference]:
    """Return how each side differs from A, and how the runs within a saved side differ."""
    a, *others = sides
    found = [difference for b in others for difference in _between(a, b)]
    for side in (side for side in sides if not side.live):
        affected = others if side is a else [side]
        found += [Difference(b.label, name, text) for name, text in _within(side) for b in affected]
    return found


def _within(side: Side) -> Iterator[tuple[str, str]]:
    """Yield how a saved side's own runs differ. Its mean then depends on the mix of runs."""
    runs = runs_of(side.builds)
    for name, values in differing([(r.source, workload(r.read)) for r in runs if r.read]).items():
        yield _slug(name), f"{name} ({_listed(set(values))} among the runs of {side.label})"
    usual_ms = median(run.mean_ms for run in runs)
    farthest = max(runs, key=lambda run: abs(math.log(run.mean_ms / usual_ms)))
    if farthest.read and not 1 / _OUTLIER_FACTOR < farthest.mean_ms / usual_ms < _OUTLIER_FACTOR:
        times = f"{farthest.mean_ms:.4g} ms in {farthest.source}, {usual_ms:.4g} ms in a usual one"
        yield "outlying-runs", f"what {side.label}'s files contain ({times})"


def _slug(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.lower())


def _between(a: Side, b: Side) -> Iterator[Difference]:
    def differ(name: str, a_text: str, b_text: str) -> Difference:
        return Difference(b.label, _slug(name), f"{name} ({a_text} in A, {b_text} in {b.label})")

    own = {*a.own_options, *b.own_options}
    # --batch cuts the same files into another number of samples.
    in_a, in_b = (_conditions(side, counts_samples="batch" not in own) for side in (a, b))
    # If B's batch size was filled in, then A's own --shapes does not excuse a difference.
    is_filled = any(one.filled_axes for one in _inputs(b))
    for name, values in in_a.items():
        asking = set(b.own_options) if name == SHAPES and is_filled else own
        asked_by = _ASKED_BY.get(name, set())
        if name.endswith(" version"):
            asked_by = {"python", "trtexec", *(_RUNTIME if a.live and b.live else ())}
        if in_b.get(name, values) != values and not asking & asked_by:
            yield differ(name, _listed(values), _listed(in_b[name]))

    if "inputs" not in own and in_a.get("inputs") == in_b.get("inputs"):
        before, now = _digests(a), _digests(b)
        if changed := {key[0] for key in before.keys() & now.keys() if before[key] != now[key]}:
            text = f"inputs (the same file names, but other values for {_listed(changed)})"
            yield Difference(b.label, "inputs", text)

    # Another library, or a finished engine, does not take the same options.
    if a.live != b.live and a.options and b.options and _builder(a) == _builder(b):
        given = (a.options.given() | b.options.given()) - _NOT_COMPARED - own
        for name in () if "lock" in own else sorted(given):
            if getattr(a.options, name) != getattr(b.options, name):
                yield differ(name.replace("_", "-"), _text(a.options, name), _text(b.options, name))

    for side in (a, b):
        findings = (finding for one in side.builds if one.build for finding in one.build.findings)
        if any(finding.id == "cuda-graph-failed" for finding in findings):
            text = f"CUDA graph (asked for in {side.label}, and not captured)"
            yield Difference(b.label, "cuda-graph", text)


def _conditions(side: Side, *, counts_samples: bool) -> dict[str, set[str]]:
    """Return the values that each condition has among the side's builds."""
    values = defaultdict(set)
    for sampled in side.builds:
        build = sampled.build
        for name, value in sampled.conditions.items():
            if name != SHAPES:
                values[name].add(value)
            elif build:
                values[name] |= {format_shape(s) for one in build.inputs for s in one.shapes}
            else:
                values[name].update(re.split(",| and ", value))
        if build and not build.is_program:
            # A record stores no values, only their file's name or the numbers that were typed.
            given = (one for one in build.inputs if not is_generated(one))
            values["inputs"] |= {_source(one, counts_samples) for one in given} or {
                "generated values"
            }
            if not build.device and side.options:
                values["threads"].add(_text(side.options, "threads"))
    return dict(values)


def is_generated(given: Input) -> bool:
    return bool(_GENERATED.match(given.source))


def _inputs(side: Side) -> list[Input]:
    return [one for sampled in side.builds if sampled.build for one in sampled.build.inputs]


def _digests(side: Side) -> dict[tuple[str, str], str]:
    """Return digests by input name and type, since values are converted to each model's type."""
    return {(one.name, one.dtype): one.values_sha256 for one in _inputs(side) if one.values_sha256}


def _source(given: Input, counts_samples: bool) -> str:
    name = PurePath(given.source).name
    return (
        f"{given.samples:,} samples from {name}" if counts_samples and given.samples > 1 else name
    )


def _builder(side: Side) -> tuple[str, str] | None:
    first = side.builds[0]
    return (first.model.kind, first.build.library) if first.model and first.build else None


def _text(options: Options, name: str) -> str:
    value = getattr(options, name)
    if isinstance(value, bool):
        return "on" if value else "off"
    return "default" if value in (None, {}) else str(value)


def _listed(values: set[str]) -> str:
    listed = " and ".join(sorted(values)[:_SHOWN])
    return f"{listed} and {len(values) - _SHOWN} more" if len(values) > _SHOWN else listed
