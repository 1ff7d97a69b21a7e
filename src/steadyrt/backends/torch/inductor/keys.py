"""The keys of Inductor's choices. Locks contain them, so their values must not change."""

import hashlib
import re
from collections import Counter
from typing import Any

from torch._inductor.select_algorithm import ExternKernelCaller, create_inputs_key
from torch._inductor.virtualized import V

from steadyrt.backends.torch.inductor.settings import WAIT_THEN_SIGNAL
from steadyrt.formats.builds.torch_trace import numbered

_ARGUMENTS = ("signature", "constants")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def describe_choice(choice: Any) -> str:
    """Describe a template or a library's kernel, without the counter at the end of its name."""
    return f"{re.sub(r'_[0-9]+$', '', choice.name)} {choice.description}".strip()


def output_shape(layout: Any) -> str:
    return "x".join(map(str, layout.size))


def all_fusions(side: str, template_key: str) -> str:
    """Return a key that decides every such fusion of a product. Only a tuning gives it."""
    return f"every {side} {template_key.rpartition(' ')[2]}"


class Keys:
    """Identifies a choice by what it computes, and not by its name or its place in the graph."""

    def template(self, operator: str, inputs_key: str, choices: list[Any]) -> str:
        shape = output_shape(choices[0].layout)
        return f"template {operator} {shape} {digest(_operation(inputs_key, choices))}"

    def fusion(self, buffer: Any, first: Any, second: Any) -> str:
        """`buffer` is the template's. `first` and `second` are the scheduler's nodes."""
        names = {buffer.get_name(): "result"}
        bodies = [[_body(node, names) for node in side.get_nodes()] for side in (first, second)]
        operation = _operation(create_inputs_key(buffer.inputs), buffer.choices)
        return f"fusion {_side(first)} {output_shape(buffer.layout)} {digest(operation, bodies)}"

    def fusions_of_product(self, buffer: Any, first: Any) -> str:
        template = self.template("", create_inputs_key(buffer.inputs), buffer.choices)
        return all_fusions(_side(first), template)

    def padding(self, inputs_key: str) -> str:
        return f"padding {digest(inputs_key)}"

    def kernel(self, tuner: Any) -> str:
        source = tuner.fn.src.replace(tuner.fn.__name__, "kernel", 1).replace(WAIT_THEN_SIGNAL, "")
        arguments = [sorted(tuner.triton_meta[part].items(), key=str) for part in _ARGUMENTS]
        # The author of a kernel may allow other configurations at each place.
        allowed = sorted(str(one.config) for one in tuner.launchers) if tuner.custom_kernel else []
        kind = tuner.heuristic_type.name.lower()
        return f"kernel {kind} {digest(source, arguments, tuner.size_hints, allowed)}"


def _side(first: Any) -> str:
    return "epilogue" if first.is_template() else "prologue"


def _operation(inputs_key: str, choices: list[Any]) -> object:
    """Describe a product. Only the library's kernel lists settings such as a stride by itself."""
    library = (one for one in choices if isinstance(one, ExternKernelCaller))
    settings = sorted({f"{name}={value}" for one in library for name, value in one.kwargs.items()})
    return inputs_key, str(choices[0].layout.dtype), settings


def _body(node: Any, names: dict[str, str]) -> str:
    """Return a node's loop, with each buffer named by its type and by when it first appears."""
    if node.is_template():
        return repr([names.get(one.get_name()) for one in node.node.inputs])
    buffers = {one.name for one in node.read_writes.reads_and_writes()}

    def rename(match: re.Match[str]) -> str:
        if (name := match[1]) not in buffers:
            return match[0]
        return names.setdefault(name, f"{V.graph.get_dtype(name)} {len(names)}")

    return re.sub(r"'(\w+)'", rename, node._body.debug_str())


class Format1Keys(Keys):
    """The keys of lock format 1. They are digests, so no migration can turn them into others."""

    def __init__(self) -> None:
        self._fusions = Counter[str]()

    def template(self, operator: str, inputs_key: str, choices: list[Any]) -> str:
        return f"template {operator} {digest(inputs_key, sorted({*map(describe_choice, choices)}))}"

    def fusion(self, buffer: Any, first: Any, second: Any) -> str:
        graph = digest(str(V.graph.module.graph), buffer.get_size(), buffer.get_stride())
        return numbered(f"fusion {first.get_name()} {second.get_name()} {graph}", self._fusions)

    def kernel(self, tuner: Any) -> str:
        return f"kernel {tuner.fn.__name__} {digest(tuner.fn.src, tuner.size_hints)}"
