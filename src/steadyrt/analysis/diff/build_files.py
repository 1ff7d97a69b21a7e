"""Joins the files of one build into one list of layers."""

from collections import defaultdict, deque

from steadyrt.errors import InputError
from steadyrt.records.explanation import Explanation
from steadyrt.records.layers import Layer, Layers, Profile

_BEST_FIRST = ("inspector", "log", "replay", "kernels")


def join_build_files(source: str, found: Explanation) -> Layers:
    builds = sorted(found.builds, key=lambda b: (not b.detailed, _BEST_FIRST.index(b.form)))
    if not builds:
        layers = [Layer(name=time.name) for p in found.profiles[:1] for time in p.layers]
        complete = all(profile.complete for profile in found.profiles)
        return Layers(source=source, form="profile", layers=layers, complete=complete)
    best, *others = builds
    for other in others:
        is_same_kind = other.form == best.form and other.detailed == best.detailed
        if is_same_kind and other.layers != best.layers:
            names = f"{best.source} and {other.source}"
            raise InputError(f"{source} contains several builds, such as {names}. Name one.")
        _add_details(best, other)
    return best


def _add_details(best: Layers, other: Layers) -> None:
    """Copy the builder's timings and other details from `other`, if it is of the same build."""
    by_name = {layer.name: layer for layer in other.layers if layer.tactic}
    pairs = [(layer, by_name[layer.name]) for layer in best.layers if layer.name in by_name]
    if not pairs or any(ours.tactic != theirs.tactic for ours, theirs in pairs):
        return
    for ours, theirs in pairs:
        ours.candidates_ms = ours.candidates_ms or theirs.candidates_ms
    for name in ("version", "device", "engine_bytes", "engine_size", "identity"):
        setattr(best, name, getattr(best, name) or getattr(other, name))


def add_profile(build: Layers, profile: Profile) -> bool:
    """Give the layers their times. Return False, and add none, for another build's profile."""
    times: dict[str, deque[float]] = defaultdict(deque)
    for time in profile.layers:
        times[time.name].append(time.average_ms)
    names = {layer.name for layer in build.layers}
    if not times or (build.complete and len(times.keys() & names) < 0.9 * len(times)):
        return False
    for layer in build.layers:
        layer.average_ms = times[layer.name].popleft() if times.get(layer.name) else None
    return True
