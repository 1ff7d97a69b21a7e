"""The layers of a PyTorch query, from the events of its profiler's trace.

A layer is an operator that Python called, and its tactic is the kernels that it launched.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import median
from typing import Any

from steadyrt.formats.files import clean
from steadyrt.records.layers import Layer

QUERY = "steadyrt query"
MODULE_PREFIX = "steadyrt module "
Event = dict[str, Any]

_OPERATOR = re.compile(r"\w+::|triton_")
_LONGEST_NAME = 240


def layers_in_trace(events: list[Event], on_gpu: bool) -> list[Layer]:
    """The kernels that most queries ran, since the profiler can lose some, with median times."""
    spans = sorted((e for e in events if e.get("ph") == "X"), key=lambda e: (e["ts"], -e["dur"]))
    kernels = defaultdict(list)
    for event in spans:
        if event.get("cat") == "kernel":
            kernels[event["args"].get("correlation")].append(event)
    marks = [e for e in spans if e["name"] == QUERY and e.get("cat") == "user_annotation"]
    queries = [_layers([e for e in spans if _inside(e, mark)], kernels, on_gpu) for mark in marks]

    def signature(layers: list[Layer]) -> tuple[tuple[str, str | None], ...]:
        return tuple((layer.name, layer.kernel) for layer in layers)

    counts = Counter(map(signature, queries))
    usual = max(counts, key=lambda key: (counts[key], len(key)), default=())
    alike = [layers for layers in queries if signature(layers) == usual]
    for first, *others in zip(*alike, strict=True):
        first.average_ms = round(median(layer.average_ms or 0 for layer in (first, *others)), 6)
    return alike[0] if alike else []


def _inside(event: Event, span: Event) -> bool:
    return bool(span["ts"] <= event["ts"] < span["ts"] + span["dur"])


def _layers(events: list[Event], kernels: dict[int, list[Event]], on_gpu: bool) -> list[Layer]:
    operators = [e for e in events if e.get("cat") == "cpu_op" and _OPERATOR.match(e["name"])]
    launches = [
        event
        for event in events
        if event.get("cat") in ("cuda_runtime", "cuda_driver")
        and event["args"].get("correlation") in kernels
    ]
    modules = [
        event
        for event in events
        if event.get("cat") == "user_annotation" and event["name"].startswith(MODULE_PREFIX)
    ]
    outermost = _outermost(sorted([*operators, *launches], key=lambda e: (e["ts"], -e["dur"])))
    starts = [event["ts"] for event in outermost]
    members: list[list[Event]] = [[] for _ in outermost]
    for event in launches if on_gpu else operators:
        work = kernels[event["args"]["correlation"]] if on_gpu else [event]
        members[bisect_right(starts, event["ts"]) - 1] += work

    layers, seen = [], Counter[str]()
    for operator, work in zip(outermost, members, strict=True):
        if not work:
            continue
        name = _name(operator, modules)
        seen[name] += 1
        labels = map(_kernel, work) if on_gpu else dict.fromkeys(event["name"] for event in work)
        layers.append(
            Layer(
                name=name if seen[name] == 1 else f"{name} #{seen[name]}",
                kernel=clean("; ".join(labels)),
                average_ms=sum(event["dur"] for event in (work if on_gpu else [operator])) / 1e3,
            )
        )
    return layers


def _outermost(events: Iterable[Event]) -> list[Event]:
    kept: list[Event] = []
    for event in events:
        if not kept or not _inside(event, kept[-1]):
            kept.append(event)
    return kept


def _name(operator: Event, modules: list[Event]) -> str:
    """Inductor numbers its kernels in order, so one more would rename all that follow."""
    name = re.sub(r"^aten::|(?<=\w)_\d+$", "", operator["name"])
    around = [module["name"] for module in modules if _inside(operator, module)]
    return clean(f"{around[-1].removeprefix(MODULE_PREFIX)}/{name}" if around else name)


def _kernel(event: Event) -> str:
    """A Triton kernel has one name in every configuration. Only the launch tells them apart."""
    name, launch = event["name"].removeprefix("void "), event["args"]
    if name.startswith("triton_"):
        name = re.sub(r"_\d+$", "", name)
    grid, block = ("x".join(map(str, launch.get(key, ()))) for key in ("grid", "block"))
    return (
        f"{name[:_LONGEST_NAME]} <{grid}, {block}, {launch.get('shared memory')} B, "
        f"{launch.get('registers per thread')} registers>"
    )
