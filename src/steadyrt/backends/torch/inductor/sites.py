"""The sites that a tuning can change in an Inductor build, and their times in a profile."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median

from steadyrt.backends.pinning import TacticRecorder
from steadyrt.backends.torch.inductor.keys import all_fusions
from steadyrt.backends.torch.inductor.templates import PADDING, UNFUSED
from steadyrt.backends.torch.kernels import wrapper_calls
from steadyrt.backends.trials import ProfiledCall
from steadyrt.formats.builds.torch_trace import numbered
from steadyrt.records.layers import Layer
from steadyrt.records.tuning import Site, SiteChoice

_REDUCTIONS = ("triton_red_", "triton_per_")
_POINTWISE = ("triton_poi_", "cpp_")
_Keys = tuple[str | None, str | None]
_TILE = ("BLOCK_M", "BLOCK_N", "BLOCK_K")


def list_sites(recorder: TacticRecorder, wrappers: list[str]) -> list[Site]:
    """Return the sites of the build that `recorder` has just followed."""
    called = [key for wrapper in wrappers for _, keys in _keys(recorder, wrapper) for key in keys]
    known_ms = [ms for key in recorder.choices if (ms := _builder_ms(recorder, key))]
    sites, names = [], Counter[str]()
    for key in dict.fromkeys([*filter(None, called), *recorder.uses]):
        if key in recorder.choices and len(choices := _choices(recorder, key)) > 1:
            uses = recorder.uses[key]
            count = (called.count(key) or 1) if key.startswith("kernel ") else len(uses)
            builder_ms = count * (_builder_ms(recorder, key) or median(known_ms or [0]))
            name = re.sub("^(the (kernel for|configuration of) )*", "", uses[0].place)
            name = numbered(name, names)
            sites.append(Site(name=name, layers=count, builder_ms=builder_ms, choices=choices))
    return sites


def _builder_ms(recorder: TacticRecorder, key: str) -> float | None:
    return recorder.candidates_ms.get(key, {}).get(recorder.choices[key])


def _choices(recorder: TacticRecorder, key: str) -> list[SiteChoice]:
    chosen, kind = recorder.choices[key], key.partition(" ")[0]
    if kind == "template":
        found = list(_product_choices(recorder, key))
    else:
        listed = PADDING.values() if kind == "padding" else recorder.candidates_ms.get(key, ())
        found = [_plain_choice(key, one) for one in (chosen, *listed)]
        found[0] = SiteChoice(found[0].name)
    first = {choice.name: choice for choice in reversed(found)}
    return [choice for choice in found if first[choice.name] is choice]


def _plain_choice(key: str, choice: str) -> SiteChoice:
    return SiteChoice(choice.removesuffix(" num_stages=1"), {key: choice})


def list_neighbours(recorder: TacticRecorder) -> dict[str, list[SiteChoice]]:
    found = recorder.neighbours.items()
    return {key: [_plain_choice(key, one) for one in listed()] for key, listed in found}


def _product_choices(recorder: TacticRecorder, key: str) -> Iterator[SiteChoice]:
    """A product's fusions belong to its choice, since a fusion also decides the template."""
    before, after = all_fusions("prologue", key), all_fusions("epilogue", key)
    asked = [use.name for side in (before, after) for use in recorder.uses.get(side, ())]
    decided = [recorder.choices[name] for name in asked if name in recorder.choices]
    names = _short_names([recorder.choices[key], *recorder.candidates_ms.get(key, ()), *decided])
    if fused := [one for one in decided if one != UNFUSED]:
        extent = "fused" if fused == decided and len(set(fused)) == 1 else "partly fused"
        yield SiteChoice(f"{names[fused[-1]]}, {extent}")
    else:
        yield SiteChoice(names[recorder.choices[key]])
    listed = list(recorder.candidates_ms.get(key, ()))
    fusable = [one for one in listed if one.startswith("triton") and after in recorder.uses]
    for one in listed:
        pins = {key: one, before: UNFUSED, after: UNFUSED}
        if one in fusable:
            yield SiteChoice(f"{names[one]}, fused", pins | {after: one})
        if one not in fusable[1:]:
            yield SiteChoice(names[one], pins)


def _short_names(descriptions: list[str]) -> dict[str, str]:
    """Return a name for each kernel that differs from those of the others."""
    seen = Counter[str]()
    return {one: numbered(_short_name(one), seen) for one in dict.fromkeys(descriptions)}


def _short_name(description: str) -> str:
    name, values = description.partition(" ")[0], dict(re.findall(r"(\w+)=(\d+)", description))
    if not values.keys() >= {*_TILE, "num_stages", "num_warps"}:
        return name if name.startswith(("triton", "cpp")) else f"ATen {name}"
    tile = "x".join(values[size] for size in _TILE)
    return f"Triton {tile}, {values['num_stages']} stages, {values['num_warps']} warps"


def profiled_calls(
    recorder: TacticRecorder, wrappers: list[str], layers: list[Layer]
) -> list[ProfiledCall]:
    """Match a profile's layers. With several graphs, it is not known which of them ran a layer."""
    times_ms = {layer.name: layer.average_ms for layer in layers}
    calls = _keys(recorder, wrappers[0]) if len(wrappers) == 1 else ()
    return [ProfiledCall(times_ms.get(layer), *keys) for layer, keys in calls]


def _keys(recorder: TacticRecorder, wrapper: str) -> Iterator[tuple[str, _Keys]]:
    """Yield each call's name in a profile, with the keys of its product and of its configuration.

    A product also has the pointwise kernels that read it, which another choice would fuse into it.
    One node can have several products, as attention does. They run in the order of their keys.
    """
    by_name = defaultdict(list)
    for key, uses in recorder.uses.items():
        for name in dict.fromkeys(use.name for use in uses if use.name):
            by_name[name].append(key)
    seen, started, ran_at = Counter[str](), Counter[str](), dict[str, int]()
    for position, call in enumerate(wrapper_calls(wrapper)):
        product, kernel = None, by_name[call.kernel][-1] if call.kernel in by_name else None
        is_product = not call.kernel.startswith((*_POINTWISE, *_REDUCTIONS))
        nodes = [node for node in call.sources if node in by_name]
        # The products that have run already only feed this one.
        nodes = [node for node in nodes if not is_product or started[node] < len(by_name[node])]
        if nodes and not call.kernel.startswith(_REDUCTIONS):
            if is_product:
                started[node := nodes[-1]] += 1
                ran_at[node] = position
            else:  # It also names the next product, if it gives that one a view.
                node = max(reversed(nodes), key=lambda one: ran_at.get(one, -1))
            # A kernel that comes before the node's first product counts towards that product.
            latest = min(max(started[node], 1), len(by_name[node]))
            product = by_name[node][latest - 1]
        yield numbered(call.name, seen), (product, kernel)
