"""The files of one build, as one list of layers."""

from collections import defaultdict, deque

from steadyrt.errors import InputError
from steadyrt.records.explanation import Explanation
from steadyrt.records.layers import Layer, Layers, Profile

_BEST_FIRST = ("inspector", "log", "replay", "kernels")


def one_build(source: str, found: Explanation) -> Layers:
    builds = sorted(found.builds, key=lambda b: (not b.detailed, _BEST_FIRST.index(b.form)))
    if not builds:
        layers = [Layer(name=time.name) for p in found.profiles[:1] for time in p.layers]
        whole = all(profile.complete for profile in found.profiles)
        return Layers(source=source, form="profile", layers=layers, complete=whole)
    best, *others = builds
    for other in others:
        if (
            other.form == best.form
            and other.detailed == best.detailed
            and other.layers != best.layers
        ):
            raise InputError(
                f"{source} holds several builds, such as {best.source} and {other.source}. "
                "Name one of them."
            )
        _borrow(best, other)
    return best


def _borrow(best: Layers, other: Layers) -> None:
    """A log of the same build adds what the builder timed. One of another build adds nothing."""
    by_name = {layer.name: layer for layer in other.layers if layer.tactic}
    pairs = [(layer, by_name[layer.name]) for layer in best.layers if layer.name in by_name]
    if not pairs or any(ours.tactic != theirs.tactic for ours, theirs in pairs):
        return
    for ours, theirs in pairs:
        ours.candidates_ms = ours.candidates_ms or theirs.candidates_ms
    for name in ("version", "device", "engine_bytes", "engine_size", "identity"):
        setattr(best, name, getattr(best, name) or getattr(other, name))


def add_profile(build: Layers, profile: Profile) -> bool:
    """False, with nothing added, if the profile is of another build."""
    times: dict[str, deque[float]] = defaultdict(deque)
    for time in profile.layers:
        times[time.name].append(time.average_ms)
    names = {layer.name for layer in build.layers}
    if not times or (build.complete and len(times.keys() & names) < 0.9 * len(times)):
        return False
    for layer in build.layers:
        layer.average_ms = times[layer.name].popleft() if times.get(layer.name) else None
    return True
