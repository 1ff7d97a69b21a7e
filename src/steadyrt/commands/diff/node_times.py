"""Finds the nodes of two ONNX Runtime profiles that slowed by more than noise explains."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steadyrt.analysis.diff.findings import not_comparable
from steadyrt.analysis.diff.layer_changes import is_beyond_noise
from steadyrt.analysis.diff.layer_matching import match_layers
from steadyrt.records.diff import Change, Choice, Diff, Kind, NodeTimes, Side
from steadyrt.records.file_run import Setup
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.layers import Layer, LayerTime, Profile

_MIN_QUERIES = 9
# Other work on the machine can slow one node of one process this much more than the rest.
_FACTOR_IN_ONE_PROCESS, _FACTOR_OVER_PROCESSES = 1.5, 1.25
# The profiler counts whole microseconds, and itself costs some.
_MIN_CHANGE_MS, _MIN_CHANGE_SHARE = 0.01, 0.002
_COMMON_FACTOR = 1.1


class NodeProfile(NamedTuple):
    source: str
    profile: Profile
    setup: Setup
    findings: list[Finding]
    """On how far to trust it."""
    threads: int | None = None


class _Times(NamedTuple):
    """The total times of the nodes that compute one part of the model."""

    fast_ms: float
    median_ms: float


def diff_nodes(a: NodeProfile, b: NodeProfile, findings: Sequence[Finding]) -> Diff:
    parts = _match_nodes(a.profile, b.profile)
    a_times, b_times = ([_times(part[side]) for part in parts] for side in (0, 1))
    factor = _min_factor(a.profile, b.profile, findings)
    verdicts = _verdicts(a_times, b_times, factor) if factor else {}
    ratio = _typical_ratio(a_times, b_times)
    is_common = factor and ratio and max(ratio, 1 / ratio) > _COMMON_FACTOR

    changed, together = [], []
    for index, (a_nodes, b_nodes) in enumerate(parts):
        nodes = a_nodes or b_nodes
        # The model's own names are preferred, where the profile has them.
        name = ", ".join(name for node in nodes for name in node.nodes) or nodes[0].name
        kinds = _structure_changes(a_nodes, b_nodes) + verdicts.get(index, [])
        change = Change(layer=name, kinds=kinds, a=_choice(a_nodes), b=_choice(b_nodes))
        delta_ms = b_times[index].median_ms - a_times[index].median_ms
        if index in verdicts or not (a_nodes and b_nodes):
            change.delta_ms = delta_ms
        elif is_common:
            together.append((abs(delta_ms), change))
        if kinds:
            changed.append(change)
    moved_together = [change for _, change in sorted(together, key=lambda pair: -pair[0])]
    record = Diff(
        identical=False if changed else None,
        a=_side(a),
        b=_side(b),
        changed=sorted(changed, key=lambda change: -abs(change.delta_ms or 0)),
        unchanged=len(parts) - len(changed) if factor else 0,
        unknown=0 if factor else len(parts) - len(changed),
        ranked_by="profile",
        nodes=NodeTimes(factor=factor, typical_ratio=ratio, moved_together=moved_together),
    )
    shapes = tuple(", ".join(one.profile.shapes.values()) for one in (a, b))
    conditions = not_comparable(record, shapes=shapes, threads=(a.threads, b.threads))
    record.findings = by_severity([*findings, _too_few(a), _too_few(b), conditions])
    return record


def _match_nodes(a: Profile, b: Profile) -> list[tuple[list[LayerTime], list[LayerTime]]]:
    a_nodes, b_nodes = ({node.name: node for node in profile.layers} for profile in (a, b))
    layers = ([Layer(name=n.name, nodes=list(n.nodes)) for n in p.layers] for p in (a, b))
    return [
        ([a_nodes[layer.name] for layer in match.a], [b_nodes[layer.name] for layer in match.b])
        for match in match_layers(*layers)
    ]


def _structure_changes(a: list[LayerTime], b: list[LayerTime]) -> list[Kind]:
    if not (a and b):
        return ["removed" if a else "added"]
    return ["fusion"] if len(a) + len(b) > 2 or set(a[0].nodes) != set(b[0].nodes) else []


def _times(nodes: list[LayerTime]) -> _Times:
    # An older record has only the lower bound of the average.
    fast_ms = sum((node.low_ms or 0) if node.p10_ms is None else node.p10_ms for node in nodes)
    return _Times(fast_ms, sum(node.median_ms or 0 for node in nodes))


def _shows_noise(profile: Profile) -> bool:
    has_spread = any(node.p10_ms or node.low_ms for node in profile.layers)
    return has_spread and (profile.iterations or 0) >= _MIN_QUERIES


def _min_factor(a: Profile, b: Profile, findings: Sequence[Finding]) -> float | None:
    """Return the smallest ratio that counts as a change, or None if the noise is unknown."""
    if not (_shows_noise(a) and _shows_noise(b)):
        return None
    repeated = all(profile.layers_ms and profile.layers_ms.low for profile in (a, b))
    is_quiet = all(finding.id != "cpu-contended" for finding in findings)
    return _FACTOR_OVER_PROCESSES if repeated and is_quiet else _FACTOR_IN_ONE_PROCESS


def _verdicts(a: list[_Times], b: list[_Times], factor: float) -> dict[int, list[Kind]]:
    """Return `slower` or `faster` for the parts whose time changed, by their indices."""
    verdicts: dict[int, list[Kind]] = {index: ["faster"] for index in _slowed(b, a, factor)}
    verdicts |= {index: ["slower"] for index in _slowed(a, b, factor)}
    # Threads that share cores differently change the times of many nodes, by different amounts.
    pairs = [(old.median_ms, new.median_ms) for old, new in zip(a, b, strict=True)]
    rest = [pair for index, pair in enumerate(pairs) if index not in verdicts]
    return {index: kind for index, kind in verdicts.items() if is_beyond_noise(pairs[index], rest)}


def _slowed(before: list[_Times], after: list[_Times], factor: float) -> list[int]:
    """Return the parts whose fast queries exceed their earlier median. Noise only adds time."""
    min_ms = max(_MIN_CHANGE_MS, _MIN_CHANGE_SHARE * sum(times.median_ms for times in after))
    return [
        index
        for index, (old, new) in enumerate(zip(before, after, strict=True))
        if old.median_ms
        and new.fast_ms - old.median_ms > min_ms
        and new.fast_ms > factor * old.median_ms * max(1, _typical_ratio(before, after, index) or 1)
    ]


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


def _choice(nodes: list[LayerTime]) -> Choice | None:
    if not nodes:
        return None
    names, average_ms = [node.name for node in nodes], sum(node.average_ms for node in nodes)
    return Choice(layers=names, average_ms=average_ms, median_ms=_times(nodes).median_ms)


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
    if _shows_noise(one.profile):
        return None
    message = "It contains too few times to distinguish a slower node from noise."
    remedy = f"Profile it again, with at least {_MIN_QUERIES + 1} queries."
    return Finding("cannot-tell", "warning", message, remedy, one.source)
