"""The layers of a PyTorch query, from the events of its profiler's trace.

A layer is an operator that Python called, and its tactic is the kernels that it launched.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from statistics import median

from steadyrt.formats.builds.trace_events import Event, in_order, inside, outermost
from steadyrt.formats.files import valid_unicode
from steadyrt.records.layers import Layer

QUERY = "steadyrt query"
MODULE_PREFIX = "steadyrt module "

_OPERATOR = re.compile(r"\w+::|triton_|(graph_\d+_)?cpp_")
_GENERATED = re.compile(r"^(?:triton_[a-z]{3}|cpp)_fused_+(?=[a-z])")
_MAX_NAME_LENGTH = 240


def queries_in_trace(events: list[Event], on_gpu: bool) -> list[list[Layer]]:
    spans = in_order(e for e in events if e.get("ph") == "X")
    kernels = defaultdict(list)
    for event in _without_overlap(e for e in spans if e.get("cat") == "kernel"):
        kernels[event["args"].get("correlation")].append(event)
    marks = [e for e in spans if e["name"] == QUERY and e.get("cat") == "user_annotation"]
    starts = [event["ts"] for event in spans]
    edges = ((bisect_left(starts, m["ts"]), bisect_left(starts, m["ts"] + m["dur"])) for m in marks)
    return [_layers(spans[first:last], kernels, on_gpu) for first, last in edges]


def _without_overlap(kernels: Iterable[Event]) -> Iterator[Event]:
    """A dependent launch starts early and then waits, so that time belongs to the kernel before."""
    ends: dict[object, float] = {}
    for event in kernels:
        stream, end = (event.get("pid"), event.get("tid")), event["ts"] + event["dur"]
        yield event | {"dur": max(min(event["dur"], end - ends.get(stream, 0)), 0)}
        ends[stream] = max(end, ends.get(stream, 0))


def common_layers(queries: list[list[Layer]]) -> list[Layer]:
    """Return the most common layers, with median times. The profiler can lose a query's kernels."""

    def signature(layers: list[Layer]) -> tuple[tuple[str, str | None], ...]:
        return tuple((layer.name, layer.kernel) for layer in layers)

    counts = Counter(map(signature, queries))
    usual = max(counts, key=lambda key: (counts[key], len(key)), default=())
    alike = [layers for layers in queries if signature(layers) == usual]
    for first, *others in zip(*alike, strict=True):
        first.average_ms = round(median(layer.average_ms or 0 for layer in (first, *others)), 6)
    return alike[0] if alike else []


def _layers(events: list[Event], kernels: dict[int, list[Event]], on_gpu: bool) -> list[Layer]:
    def of_category(*names: str) -> list[Event]:
        return [event for event in events if event.get("cat") in names]

    operators = [event for event in of_category("cpu_op") if _OPERATOR.match(event["name"])]
    cuda_calls = of_category("cuda_runtime", "cuda_driver")
    launches = [event for event in cuda_calls if event["args"].get("correlation") in kernels]
    modules = [e for e in of_category("user_annotation") if e["name"].startswith(MODULE_PREFIX)]
    calls = outermost([*operators, *launches])
    starts = [event["ts"] for event in calls]
    members: list[list[Event]] = [[] for _ in calls]
    for event in launches if on_gpu else operators:
        work = kernels[event["args"]["correlation"]] if on_gpu else [event]
        members[bisect_right(starts, event["ts"]) - 1] += work

    layers, seen = [], Counter[str]()
    for operator, work in zip(calls, members, strict=True):
        name = numbered(_name(operator, modules), seen)
        if work:
            labels = map(_kernel, work) if on_gpu else dict.fromkeys(e["name"] for e in work)
            time_ms = sum(event["dur"] for event in (work if on_gpu else [operator])) / 1e3
            layers.append(
                Layer(name=name, kernel=valid_unicode("; ".join(labels)), average_ms=time_ms)
            )
    return layers


def numbered(name: str, seen: Counter[str]) -> str:
    seen[name] += 1
    return name if seen[name] == 1 else f"{name} #{seen[name]}"


def operator_name(name: str) -> str:
    """Remove prefixes and Inductor's serial number, which changes whenever a kernel is added."""
    return re.sub(r"^aten::|^graph_\d+_|(?<=\w)_\d+$", "", name)


def fused_operators(name: str) -> str:
    """Return the operators in the name of a kernel that Inductor generated, or else the name."""
    return operator_name(_GENERATED.sub("", name))


def readable_name(name: str) -> str:
    return f"the kernel for {fused_operators(name)}" if _GENERATED.match(name) else name


def _name(operator: Event, modules: list[Event]) -> str:
    name = operator_name(operator["name"])
    around = [module["name"] for module in modules if inside(operator, module)]
    return valid_unicode(f"{around[-1].removeprefix(MODULE_PREFIX)}/{name}" if around else name)


def _kernel(event: Event) -> str:
    """Name a kernel with its launch settings, which alone distinguish Triton's configurations."""
    name, launch = event["name"].removeprefix("void "), event["args"]
    if name.startswith("triton_"):
        name = re.sub(r"_\d+$", "", name)
    grid, block = ("x".join(map(str, launch.get(key, ()))) for key in ("grid", "block"))
    return (
        f"{name[:_MAX_NAME_LENGTH]} <{grid}, {block}, {launch.get('shared memory')} B, "
        f"{launch.get('registers per thread')} registers>"
    )
