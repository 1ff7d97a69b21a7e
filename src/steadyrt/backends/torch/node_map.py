"""Which of a model's own parts each layer of PyTorch's trace computes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from steadyrt.backends.torch.wrappers import generated_code, kernel_called, origin_named
from steadyrt.formats.builds.torch_trace import numbered


def own_nodes(model: Any, cache: Path, names: Iterable[str]) -> dict[str, list[str]]:
    pairs = list(_compiled(cache)) or list(_exported(model))
    seen = Counter[str]()
    known = {numbered(name, seen): nodes for name, nodes in pairs}
    # An eager module's layers are named after it already.
    return {n: known.get(n) or list(filter(None, [n.rpartition("/")[0]])) for n in names}


def _compiled(cache: Path) -> Iterator[tuple[str, list[str]]]:
    # Each shape and each part of a broken graph has a wrapper. Which is whose cannot be told,
    # so they count only if all agree.
    found = [list(_calls(source)) for source in generated_code(cache) if "def call(" in source]
    if found and all(calls == found[0] for calls in found):
        yield from found[0]


def _calls(source: str) -> Iterator[tuple[str, list[str]]]:
    origin: list[str] = []
    for line in source.rpartition("def call(")[2].splitlines():
        if (nodes := origin_named(line)) is not None:
            origin = nodes
        elif name := kernel_called(line):
            yield name, origin
            origin = []


def _exported(model: Any) -> Iterator[tuple[str, list[str]]]:
    for node in model.graph.nodes if isinstance(model, torch.fx.GraphModule) else ():
        if str(node.target).startswith("aten."):
            modules = [path for path, _ in node.meta.get("nn_module_stack", {}).values() if path]
            yield str(node.target).split(".")[1], [*modules[-1:], node.name]
