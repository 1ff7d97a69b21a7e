"""Times many tactics inside the model, to choose the few that a tuning tries.

The builder's times for a layer of a few microseconds are mostly noise, so its fastest tactics are
close to a random sample. A trial gives all equal layers one tactic. Here each gets another, so a
build times as many tactics as there are equal layers.
"""

from collections import defaultdict
from itertools import cycle

from msgspec import structs

from steadyrt.backends.tensorrt.sites import TimesByLayer, mean_times
from steadyrt.backends.tensorrt.trial_engines import TrialEngines
from steadyrt.records.lock import Pins


def screening_builds(pins: Pins, groups: list[list[str]], count: int) -> list[Pins]:
    """Return the builds' choices, or none if as many trials would try the same tactics."""
    listed = [mean_times(pins.candidates_ms, layers) for layers in groups]
    if not any(len(own) > 1 and len(ms) > count for own, ms in zip(groups, listed, strict=True)):
        return []
    builds = [dict(pins.choices) for _ in range(count)]
    for layers, times_ms in zip(groups, listed, strict=True):
        tactics = cycle(sorted(times_ms, key=times_ms.__getitem__))
        for choices in builds:
            choices.update(zip(layers, tactics, strict=False))
    return [structs.replace(pins, choices=choices) for choices in builds]


def times_in_model(engines: TrialEngines, builds: list[Pins]) -> TimesByLayer:
    """Make these builds, and return the time of each tactic that a layer got."""
    # The builds take minutes, so the finished one shows first whether such a graph can be cut.
    if not (builds and engines.times_in_graph()):
        return {}
    found: TimesByLayer = defaultdict(dict)
    built = [plan for plan in engines.build_together(builds) if plan.file]
    for plan in built:
        for layer, ms in engines.times_in_graph(plan.file).items():
            if tactic := plan.pins.choices.get(layer):
                found[layer][tactic] = ms
    return found
