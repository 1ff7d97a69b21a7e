"""The tensors of a compiled query, read between the lines of Inductor's own wrapper.

A tracer leaves the kernels as they are; hooks, or further outputs, would have others compiled.
"""

import linecache
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from steadyrt.backends.probing import See
from steadyrt.backends.torch.contents import Contents
from steadyrt.backends.torch.eager_watch import memory, tensors_in
from steadyrt.backends.torch.tensors import to_numpy
from steadyrt.backends.torch.wrappers import kernel_called, origin_named
from steadyrt.formats.builds.torch_trace import numbered
from steadyrt.records.flow import Flow, Step

_VARIABLE = re.compile(r"\b(?:buf\d+|arg\d+_\d+|primals_\d+)\b")
_PATH = re.compile(r"\w+")
_OUTSIDE = "code outside the compiled graph"


def own_names(model: Any, call: Callable[[Any], Any]) -> dict[str, str]:
    """Inductor's comments use the tracer's names for nodes, such as `input_2`. Tracing the model
    again, without compiling, gives the module and the operator of each."""
    found = defaultdict(set)

    def note(graph: Any, _: Any) -> Any:
        for node in graph.graph.nodes:
            paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
            parts = _PATH.findall(paths[-1].partition("]")[2]) if paths else []
            module = ".".join(part for part in parts if part != "_modules")
            operator = str(getattr(node.target, "__name__", node.target)).partition(".")[0]
            found[node.name].add(f"{module}/{operator}" if module else node.name)
        return graph.forward

    call(torch.compile(model, backend=note, dynamic=False))
    return {name: min(own) for name, own in found.items() if len(own) == 1}


class CompiledWatch:
    def __init__(self, cache: Path, known: Iterable[Any], names: dict[str, str], see: See) -> None:
        """`known` are the inputs and the weights; `names` come from `own_names`."""
        self._names = names
        self._cache, self._see, self._counts = str(cache), see, Counter[str]()
        self._known = set(map(memory, known))
        self._steps: list[Step] = []
        self._writers: dict[int, list[str]] = {}
        """For the tensor that starts at each address."""
        self._blank: set[int] = set()
        """Addresses that were set aside for the next kernel that is given them."""

    @contextmanager
    def tracing(self) -> Iterator[None]:
        before = sys.gettrace()
        sys.settrace(self._enter)
        try:
            yield
        finally:
            sys.settrace(before)

    def _enter(self, frame: FrameType, *_: Any) -> Any:
        code = frame.f_code
        if not (
            code.co_filename.startswith(self._cache) and re.match("call|partition", code.co_name)
        ):
            return None
        last = 0

        def step(frame: FrameType, *_: Any) -> Any:
            nonlocal last
            if last:
                self._after(frame, last)
            last = frame.f_lineno
            return step

        return step

    def _after(self, frame: FrameType, number: int) -> None:
        line = linecache.getline(frame.f_code.co_filename, number)
        variables = {name: tensors_in(frame.f_locals.get(name)) for name in _VARIABLE.findall(line)}
        assigned = variables.get(line.partition(" = ")[0].strip(), [])
        if name := kernel_called(line):
            self._set_aside(assigned, reused=False)
            in_place = name.endswith("_") and not name.startswith(("triton", "cpp"))
            if in_place and variables:
                self._set_aside(next(iter(variables.values())), reused=True)
            self._kernel(name, [self._names.get(n, n) for n in _sources(frame, number)], variables)
        elif "empty_strided" in line or "# reuse" in line or "# alias" in line:
            self._set_aside(assigned, reused="# reuse" in line)

    def _set_aside(self, tensors: list[Any], *, reused: bool) -> None:
        for tensor in tensors:
            self._blank.add(tensor.data_ptr())
            if not reused:
                self._writers.pop(tensor.data_ptr(), None)

    def _kernel(self, name: str, nodes: list[str], variables: dict[str, list[Any]]) -> None:
        reads, made = [], {}
        for variable, tensors in variables.items():
            for tensor in tensors:
                if tensor.data_ptr() in self._blank:
                    made[tensor.data_ptr()] = tensor
                elif variable.startswith("arg") and self._is_foreign(tensor):
                    last = self._steps[-1].writes if self._steps else []
                    self._add([_OUTSIDE], _OUTSIDE, last, [tensor])
                reads += self._writers_within(tensor)
        # An atomic add writes where an earlier kernel already has.
        changed = [t for v, ts in variables.items() for t in ts if v.startswith("buf")]
        self._add(nodes or [name], name, reads, list(made.values()) or changed[-1:])

    def _is_foreign(self, tensor: Any) -> bool:
        return memory(tensor) not in self._known and not self._writers_within(tensor)

    def _writers_within(self, tensor: Any) -> list[str]:
        start = memory(tensor)
        end = start + tensor.untyped_storage().nbytes()
        return [key for at, keys in self._writers.items() if start <= at < end for key in keys]

    def _add(self, nodes: list[str], operator: str, reads: list[str], made: list[Any]) -> None:
        # By the model's nodes, since another build may compute them with another kernel.
        first = numbered(",".join(nodes), self._counts)
        writes = [f"{first}:{index}" for index in range(len(made))]
        self._steps.append(Step(nodes, operator, list(reads), writes))
        for tensor, key in zip(made, writes, strict=True):
            self._blank.discard(tensor.data_ptr())
            self._writers[tensor.data_ptr()] = [key]
            self._see(key, to_numpy(tensor))

    def flow(self, result: Any) -> Flow:
        outputs, last = {}, self._steps[-1].writes if self._steps else []
        for name, tensor in Contents(result).tensors.items():
            if not (writers := self._writers_within(tensor)):
                writers = [f"{name}:end"]
                self._steps.append(Step([_OUTSIDE], _OUTSIDE, last, writers))
            outputs[name] = writers
        return Flow(self._steps, outputs)


def _sources(frame: FrameType, number: int) -> list[str]:
    """From the comment above a kernel's call, which C++ kernels do not have."""
    for above in range(number - 1, max(number - 6, 0), -1):
        line = linecache.getline(frame.f_code.co_filename, above)
        if (nodes := origin_named(line)) is not None:
            return nodes
        if kernel_called(line):
            break
    return []
