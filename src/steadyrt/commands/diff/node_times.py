"""Which nodes of two ONNX Runtime profiles slowed, by more than noise and the machine explain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steadyrt.analysis.diff.layer_matching import match_layers
from steadyrt.analysis.diff.layer_noise import is_beyond_noise
from steadyrt.records.diff import Change, Choice, Diff, Kind, NodeTimes, Side
from steadyrt.records.file_run import Setup
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.layers import Layer, LayerTime, Profile

FEWEST_QUERIES = 9
# Other work on the machine can slow one node of one process this much more than the rest.
FACTOR_IN_ONE_PROCESS, FACTOR_OVER_PROCESSES = 1.5, 1.25
# The profiler counts whole microseconds, and itself costs some.
LEAST_MS, LEAST_SHARE = 0.01, 0.002
COMMON_FACTOR = 1.1


class NodeProfile(NamedTuple):
    source: str
    profile: Profile
    setup: Setup
    threads: int | None = None


class _Times(NamedTuple):
    """Of the nodes that compute one part of the model."""

    fast_ms: float
    median_ms: float


def diff_nodes(a: NodeProfile, b: NodeProfile, findings: Sequence[Finding]) -> Diff:
    parts = _matched(a.profile, b.profile)
    ours, theirs = ([_times(part[side]) for part in parts] for side in (0, 1))
    factor = _factor(a.profile, b.profile, findings)
    slower = _slowed(ours, theirs, factor) if factor else set()
    faster = _slowed(theirs, ours, factor) if factor else set()
    # Threads that share cores differently move many nodes by different amounts.
    pairs = [(old.median_ms, new.median_ms) for old, new in zip(ours, theirs, strict=True)]
    rest = [pair for index, pair in enumerate(pairs) if index not in slower and index not in faster]
    slower, faster = (
        {i for i in one if is_beyond_noise(pairs[i], rest)} for one in (slower, faster)
    )
    ratio = _typical_ratio(ours, theirs)
    is_common = factor and ratio and max(ratio, 1 / ratio) > COMMON_FACTOR

    changed, with_the_rest = [], []
    for index, (own, other) in enumerate(parts):
        kinds = _structure(own, other)
        kinds += ["slower"] if index in slower else ["faster"] if index in faster else []
        change = Change(layer=_name(own or other), kinds=kinds, a=_choice(own), b=_choice(other))
        if index in slower | faster or not (own and other):
            change.delta_ms = _moved_ms(change)
        if kinds:
            changed.append(change)
        if is_common and change.delta_ms is None:
            with_the_rest.append(change)
    times = NodeTimes(
        factor=factor,
        typical_ratio=ratio,
        moved_together=sorted(with_the_rest, key=lambda change: -abs(_moved_ms(change))),
    )
    return Diff(
        identical=False if changed else None,
        a=_side(a),
        b=_side(b),
        changed=sorted(changed, key=lambda change: -abs(change.delta_ms or 0)),
        unchanged=len(parts) - len(changed) if factor else 0,
        unknown=0 if factor else len(parts) - len(changed),
        ranked_by="profile",
        nodes=times,
        findings=by_severity([*findings, *map(_too_few, (a, b)), _conditions(a, b, changed)]),
    )


def _matched(a: Profile, b: Profile) -> list[tuple[list[LayerTime], list[LayerTime]]]:
    ours, theirs = ({node.name: node for node in profile.layers} for profile in (a, b))
    layers = ([Layer(name=n.name, nodes=list(n.nodes)) for n in p.layers] for p in (a, b))
    return [
        ([ours[layer.name] for layer in match.a], [theirs[layer.name] for layer in match.b])
        for match in match_layers(*layers)
    ]


def _structure(a: list[LayerTime], b: list[LayerTime]) -> list[Kind]:
    if not (a and b):
        return ["removed" if a else "added"]
    return ["fusion"] if len(a) + len(b) > 2 or set(a[0].nodes) != set(b[0].nodes) else []


def _times(nodes: list[LayerTime]) -> _Times:
    # An older record has only the lower bound of the average.
    fast_ms = sum((node.low_ms or 0) if node.p10_ms is None else node.p10_ms for node in nodes)
    return _Times(fast_ms, sum(node.median_ms or 0 for node in nodes))


def _shows_noise(profile: Profile) -> bool:
    has_spread = any(node.p10_ms or node.low_ms for node in profile.layers)
    return has_spread and (profile.iterations or 0) >= FEWEST_QUERIES


def _factor(a: Profile, b: Profile, findings: Sequence[Finding]) -> float | None:
    if not (_shows_noise(a) and _shows_noise(b)):
        return None
    repeated = all(profile.layers_ms and profile.layers_ms.low for profile in (a, b))
    is_quiet = all(finding.id != "cpu-contended" for finding in findings)
    return FACTOR_OVER_PROCESSES if repeated and is_quiet else FACTOR_IN_ONE_PROCESS


def _slowed(before: list[_Times], after: list[_Times], factor: float) -> set[int]:
    """Noise only adds time, so a node's fast queries are set against its earlier median."""
    least_ms = max(LEAST_MS, LEAST_SHARE * sum(times.median_ms for times in after))
    return {
        index
        for index, (old, new) in enumerate(zip(before, after, strict=True))
        if old.median_ms
        and new.fast_ms - old.median_ms > least_ms
        and new.fast_ms > factor * old.median_ms * max(1, _typical_ratio(before, after, index) or 1)
    }


def _typical_ratio(before: list[_Times], after: list[_Times], without: int = -1) -> float | None:
    """Return the median of the nodes' ratios, each weighted by its time before."""
    pairs = sorted(
        (new.median_ms / old.median_ms, old.median_ms)
        for index, (old, new) in enumerate(zip(before, after, strict=True))
        if old.median_ms and new.median_ms and index != without
    )
    if not pairs:
        return None
    weights = np.cumsum([weight for _, weight in pairs])
    return pairs[int(np.searchsorted(weights, weights[-1] / 2))][0]


def _name(nodes: list[LayerTime]) -> str:
    """Return the model's own names, where the profile has them."""
    return ", ".join(name for node in nodes for name in node.nodes) or nodes[0].name


def _choice(nodes: list[LayerTime]) -> Choice | None:
    if not nodes:
        return None
    names, average_ms = [node.name for node in nodes], sum(node.average_ms for node in nodes)
    return Choice(layers=names, average_ms=average_ms, median_ms=_times(nodes).median_ms)


def _moved_ms(change: Change) -> float:
    a_ms, b_ms = (choice.median_ms or 0 if choice else 0 for choice in (change.a, change.b))
    return b_ms - a_ms


def _side(one: NodeProfile) -> Side:
    return Side(
        source=one.source,
        layers=len(one.profile.layers),
        reformats=sum(node.name.startswith("Reorder") for node in one.profile.layers),
        precisions=None,
        version=one.setup.version,
        device=one.setup.device,
        engine_bytes=None,
        profile_ms=_times(one.profile.layers).median_ms,
    )


def _too_few(one: NodeProfile) -> Finding | None:
    """A profile has too few queries to show the noise."""
    if _shows_noise(one.profile):
        return None
    message = "It holds too few times to tell a slower node from noise."
    remedy = f"Profile it again, with at least {FEWEST_QUERIES + 1} queries."
    return Finding("cannot-tell", "warning", message, remedy, one.source)


def _conditions(a: NodeProfile, b: NodeProfile, changed: list[Change]) -> Finding | None:
    """The shapes, the threads or most of the nodes differ."""
    shapes = (", ".join(one.profile.shapes.values()) for one in (a, b))
    pairs = {"shapes": tuple(shapes), "threads": (a.threads, b.threads)}
    reasons = [f"{what} ({x} and {y})" for what, (x, y) in pairs.items() if x and y and x != y]
    alone = sum(not (change.a and change.b) for change in changed)
    if alone > (len(a.profile.layers) + len(b.profile.layers)) / 2:
        reasons.append("most of their nodes' names, so they may be of different models")
    if not reasons:
        return None
    message = f"The profiles differ in {'; '.join(reasons)}."
    return Finding("not-comparable", "warning", message, "Expect other times for that alone.")
