"""The sites that a tuning can change in an engine: its layers, with equal ones together."""

from collections import defaultdict
from statistics import fmean

from steadyrt.backends.pinning import shortlist
from steadyrt.formats.builds.layer_info import layer_settings
from steadyrt.records.lock import CandidateTimes, Pins
from steadyrt.records.tuning import Site, SiteChoice

_MOST_SLOWER = 1.5


def _parts(algorithm: str) -> tuple[str, str, str]:
    """Return an algorithm's implementation, its tactic, and its tensors' formats."""
    implementation, tactic, formats = algorithm.split(" ", 2)
    return implementation, tactic, formats


def alternatives(chosen: str, times_ms: dict[str, float]) -> CandidateTimes:
    """Return the fastest algorithms, and the fastest of each implementation, such as cuDNN's.

    All have the formats of `chosen`, since other formats would add reformats around the layer.
    """
    same = {one: ms for one, ms in times_ms.items() if _parts(one)[2] == _parts(chosen)[2] and ms}
    best = {_parts(one)[0]: one for one in sorted(same, key=same.__getitem__, reverse=True)}
    return shortlist(same, [chosen, *best.values()])


def locked_times(pins: Pins) -> dict[str, float]:
    """Return the builder's time for each locked algorithm, or 0 where the lock does not have it."""
    found = defaultdict[str, float](float)
    for layer, one in pins.choices.items():
        found[one] = max(found[one], pins.candidates_ms.get(layer, {}).get(one) or 0)
    return dict(found)


def plausible(locked_ms: dict[str, float], times_ms: dict[str, float]) -> list[str]:
    """Return the locked algorithms that a layer is offered, fastest first.

    An algorithm has its tensors' types and strides, so it is offered only to a layer with the same
    sizes. That can still be another operation, for which the algorithm would be much too slow.
    A tuned algorithm may be slow alone, but then it was that slow when it was locked too.
    """
    found = sorted((one for one in times_ms if one in locked_ms), key=times_ms.__getitem__)
    fastest = (min(filter(None, alternatives(one, times_ms).values()), default=0) for one in found)
    pairs = zip(found, fastest, strict=True)
    return [one for one, ms in pairs if times_ms[one] <= _MOST_SLOWER * max(ms, locked_ms[one])]


def list_sites(pins: Pins, layer_info: str) -> list[Site]:
    """Return the sites in running order. The inspector's settings show which layers are equal."""
    settings, groups = layer_settings(layer_info), defaultdict(list)
    for name in dict.fromkeys([*settings, *pins.choices]):
        if name in pins.candidates_ms:
            groups[settings.get(name) or name, _parts(pins.choices[name])[2]].append(name)
    sites = (_site(pins, names) for names in groups.values())
    return [site for site in sites if len(site.choices) > 1]


def _site(pins: Pins, layers: list[str]) -> Site:
    found = defaultdict(list)
    for layer in layers:
        for algorithm, time_ms in pins.candidates_ms[layer].items():
            found[algorithm].append(time_ms or 0.0)
    chosen = list(dict.fromkeys(pins.choices[layer] for layer in layers))
    listed = alternatives(chosen[0], {one: fmean(times) for one, times in found.items()})
    # The builder times each layer by itself, so equal layers can have different tactics.
    start = _name(chosen[0], list(found)) if len(chosen) == 1 else f"{len(chosen)} tactics"
    others = (one for one in listed if [one] != chosen)
    return Site(
        name=layers[0],
        layers=len(layers),
        builder_ms=sum(pins.candidates_ms[one].get(pins.choices[one]) or 0 for one in layers),
        choices=[
            SiteChoice(start),
            *(SiteChoice(_name(a, list(found)), dict.fromkeys(layers, a)) for a in others),
        ],
    )


def _name(algorithm: str, others: list[str]) -> str:
    """Return its tactic. Small numbers are no hashes, so two implementations may share one."""
    implementation, tactic, _ = _parts(algorithm)
    is_shared = sum(_parts(one)[1] == tactic for one in others) > 1
    return f"{tactic} of implementation {implementation}" if is_shared else tactic
