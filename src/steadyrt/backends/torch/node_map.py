"""Which of a model's own parts each layer of PyTorch's trace computes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from steadyrt.formats.builds.torch_trace import numbered, operator_name

# In Inductor's wrapper, a comment on a kernel's origin comes shortly before its call.
_ORIGIN = re.compile(r"^ +# \w+(?: Sorted)? Source Nodes: \[([^\]]*)\]")
_CALL = re.compile(r"^ +(?:\w+ = )?(?:(triton_\w+)\.run|extern_kernels\.(\w+)|(cpp_\w+))\(")


def own_nodes(model: Any, cache: Path, names: Iterable[str]) -> dict[str, list[str]]:
    pairs = list(_compiled(cache)) or list(_exported(model))
    seen = Counter[str]()
    known = {numbered(name, seen): nodes for name, nodes in pairs}
    # An eager module's layers are named after it already.
    return {n: known.get(n) or list(filter(None, [n.rpartition("/")[0]])) for n in names}


def _compiled(cache: Path) -> Iterator[tuple[str, list[str]]]:
    sources = (path.read_text(errors="replace") for path in cache.glob("*/*.py"))
    # Each shape and each part of a broken graph has a wrapper. Which is whose cannot be told,
    # so they count only if all agree.
    found = [list(_calls(source)) for source in sources if "def call(" in source]
    if found and all(calls == found[0] for calls in found):
        yield from found[0]


def _calls(source: str) -> Iterator[tuple[str, list[str]]]:
    origin: list[str] = []
    for line in source.rpartition("def call(")[2].splitlines():
        if comment := _ORIGIN.match(line):
            origin = [name.strip() for name in comment[1].split(",") if name.strip()]
        elif call := _CALL.match(line):
            yield operator_name(next(filter(None, call.groups()))), origin
            origin = []


def _exported(model: Any) -> Iterator[tuple[str, list[str]]]:
    for node in model.graph.nodes if isinstance(model, torch.fx.GraphModule) else ():
        if str(node.target).startswith("aten."):
            modules = [path for path, _ in node.meta.get("nn_module_stack", {}).values() if path]
            yield str(node.target).split(".")[1], [*modules[-1:], node.name]
