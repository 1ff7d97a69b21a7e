"""The tensors of an eager query, operator by operator."""

import inspect
import linecache
from collections import Counter
from collections.abc import Iterable
from typing import Any

import torch

from steadyrt.backends.probing import See
from steadyrt.backends.torch.contents import Contents
from steadyrt.backends.torch.tensors import named_tensors, to_numpy
from steadyrt.formats.builds.torch_trace import numbered
from steadyrt.records.flow import Flow, Step


def memory(tensor: Any) -> int:
    """What a tensor shares with its views."""
    return (
        int(tensor.untyped_storage().data_ptr()) if tensor.layout == torch.strided else id(tensor)
    )


def tensors_in(value: Any) -> list[Any]:
    return [tensor for _, tensor in named_tensors(value, "") if tensor.numel()]


def operator_name(operator: Any) -> str:
    return str(operator.__name__).partition(".")[0]


def is_random(operator: Any, args: tuple[Any, ...]) -> bool:
    """Attention and recurrent layers carry the tag for a dropout that inference leaves off."""
    name = operator_name(operator)
    if "dropout" in name:
        return len(args) < 3 or bool(args[1] and args[2])
    tagged = torch.Tag.nondeterministic_seeded in getattr(operator, "tags", ())
    return tagged and not any(word in name for word in ("attention", "rnn", "lstm", "gru", "rrelu"))


class Namer:
    """Names an operator after the module, or the exported graph's node, that is running it."""

    def __init__(self, model: Any) -> None:
        modules = model.named_modules() if isinstance(model, torch.nn.Module) else ()
        self._paths = {id(module): path for path, module in modules}

    def name(self, operator: Any) -> str:
        frame = inspect.currentframe()
        while frame and id(frame.f_locals.get("self")) not in self._paths:
            frame = frame.f_back
        module = frame.f_locals["self"] if frame else None
        if frame and isinstance(module, torch.fx.GraphModule):
            # Each line of its generated code assigns one node.
            line = linecache.getline(frame.f_code.co_filename, frame.f_lineno, frame.f_globals)
            if node := line.partition(" = ")[0].strip():
                return "/".join(filter(None, (self._paths[id(module)], node)))
        return "/".join(filter(None, (self._paths.get(id(module)), operator_name(operator))))


class EagerWatch:
    def __init__(self, model: Any, inputs: Iterable[Any], see: See) -> None:
        self._namer, self._see, self._counts = Namer(model), see, Counter[str]()
        self._steps: list[Step] = []
        self._writers: dict[int, list[str]] = {memory(tensor): [] for tensor in inputs}
        """Only for memory whose values depend on the inputs, or on chance."""

    def tell(self, operator: Any, args: tuple[Any, ...], kwargs: Any, result: Any) -> None:
        given = [memory(tensor) for tensor in tensors_in((args, kwargs))]
        name, made = operator_name(operator), tensors_in(result)
        if not (name.endswith("_") or "out" in kwargs):
            made = [tensor for tensor in made if memory(tensor) not in given]
        shape_only = name.endswith("_like") or name.startswith("new_")
        live = not shape_only and any(place in self._writers for place in given)
        if not (made and (live or is_random(operator, args))):
            for tensor in made:
                self._writers.pop(memory(tensor), None)
            return
        label = self._namer.name(operator)
        first = numbered(label, self._counts)
        reads = [writer for place in given for writer in self._writers.get(place, [])]
        writes = [f"{first}:{index}" for index in range(len(made))]
        self._steps.append(Step([first], name, reads, writes))
        for tensor, key in zip(made, writes, strict=True):
            place = memory(tensor)
            in_part = place in given and tensor.nbytes < tensor.untyped_storage().nbytes()
            self._writers[place] = [*(self._writers.get(place, []) if in_part else []), key]
            if not tensor.is_quantized:
                self._see(key, to_numpy(tensor))

    def flow(self, result: Any) -> Flow:
        outputs = Contents(result).tensors.items()
        return Flow(self._steps, {n: self._writers.get(memory(t), []) for n, t in outputs})
