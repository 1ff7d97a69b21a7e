"""A program whose outputs are compared, and whose tensors are watched."""

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch

from steadyrt.backends.probing import CALL_LEVELS, See, Setting, Survey, narrowest_precision
from steadyrt.backends.torch.compiled_watch import CompiledWatch, own_names
from steadyrt.backends.torch.contents import Contents
from steadyrt.backends.torch.eager_watch import (
    EagerWatch,
    Namer,
    is_random,
    operator_name,
    tensors_in,
)
from steadyrt.backends.torch.hazards import scan
from steadyrt.backends.torch.internals import after_each_operator
from steadyrt.backends.torch.program import Program
from steadyrt.backends.torch.runner import explained
from steadyrt.backends.torch.tensors import dtype_name
from steadyrt.backends.torch.wrappers import is_compiled
from steadyrt.formats.builds.torch_trace import numbered
from steadyrt.records.columns import Tensors
from steadyrt.records.flow import Flow


def survey_program(program: Program, sample: Tensors, cache: Path) -> Survey:
    """Only a run shows a module's operators. An exported graph shows its untaken branches too."""
    namer, counts, on_gpu = Namer(program.model), Counter[str](), program.device.type == "cuda"
    operators, dtypes = [], set[str]()

    def tell(operator: Any, args: tuple[Any, ...], _: Any, result: Any) -> None:
        node = numbered(namer.name(operator), counts)
        operators.append((node, operator_name(operator), is_random(operator, args)))
        dtypes.update(
            "quantised" if t.is_quantized else dtype_name(t.dtype) for t in tensors_in(result)
        )

    with explained(), torch.compiler.set_stance("force_eager"), after_each_operator(tell):
        result = program.bind(sample)[0]()
    if isinstance(program.model, torch.fx.GraphModule):
        operators = list(_exported_operators(program.model))
    if on_gpu and (torch.backends.cudnn.allow_tf32 or torch.backends.cuda.matmul.allow_tf32):
        dtypes.add("tf32")
    settings = [Setting({"deterministic": True}, (*CALL_LEVELS, "build"))]
    if on_gpu:
        settings.append(Setting({"cudnn_benchmark": False}, ("build", "concurrency")))
    else:
        settings.append(Setting({"threads": 1}, CALL_LEVELS))
    return Survey(
        narrowest_precision(dtypes),
        scan(operators, on_gpu),
        settings,
        "streams" if on_gpu else "threads",
        "each kernel's results" if is_compiled(cache) else "each operator's results",
        sees_all=True,
        unread_outputs=tuple(Contents(result).unread),
        held=program.held,
        code_sha256=program.code_sha256,
    )


def _exported_operators(model: Any) -> Iterator[tuple[str, str, bool]]:
    for path, module in model.named_modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            if node.op == "call_function":
                name = "/".join(filter(None, (path, node.name)))
                yield name, operator_name(node.target), is_random(node.target, node.args)


class ProgramProbe:
    """Each call gets new input tensors, in case the model writes to them."""

    def __init__(self, program: Program, cache: Path) -> None:
        self._program, self._cache = program, cache
        self._streams: dict[int, Any] = {}
        self._output_bytes: list[int] = []
        # A factory that compiles its own model cannot have it traced again.
        self._names: dict[str, str] | None = {} if program.call is program.model else None

    def run(self, sample: Tensors, lane: int = 0, poison: int | None = None) -> Tensors:
        with self._in_lane(lane):
            call, _ = self._program.bind(sample)
            with self._poisoned(poison):
                result = call()
            return self._read(result)

    def watch(self, sample: Tensors, see: See, poison: int | None) -> tuple[Tensors, Flow]:
        with self._in_lane(0):
            call, inputs = self._program.bind(sample)
            watch: CompiledWatch | EagerWatch
            watching: AbstractContextManager[Any]
            if is_compiled(self._cache):
                known = [*inputs, *self._program.weights()]
                watch = CompiledWatch(self._cache, known, self._own_names(sample), see)
                watching = watch.tracing()
            else:
                watch = EagerWatch(self._program.model, inputs, see)
                watching = after_each_operator(watch.tell)
            with self._poisoned(poison), watching:
                result = call()
            return self._read(result), watch.flow(result)

    def _own_names(self, sample: Tensors) -> dict[str, str]:
        if self._names is None:
            program = self._program
            self._names = own_names(program.model, lambda traced: program.bind(sample, traced)[0]())
        return self._names

    @contextmanager
    def _in_lane(self, lane: int) -> Iterator[None]:
        with ExitStack() as stack:
            if (device := self._program.device).type == "cuda":
                if lane not in self._streams:
                    torch.cuda.synchronize(device)
                    self._streams[lane] = torch.cuda.Stream(device)
                stack.enter_context(torch.cuda.stream(self._streams[lane]))
            with explained(), torch.no_grad():
                yield

    def _poisoned(self, poison: int | None) -> Any:
        """A model allocates its own outputs, so the memory that it is likely to get is filled."""
        if poison is None:
            return ExitStack()
        fill = partial(
            torch.full, fill_value=poison, dtype=torch.uint8, device=self._program.device
        )
        freed = [fill((size,)) for size in self._output_bytes]
        del freed

        def tell(operator: Any, _: Any, __: Any, result: Any) -> None:
            if "empty" in operator_name(operator):
                for tensor in tensors_in(result):
                    tensor.untyped_storage().fill_(poison)

        return ExitStack() if is_compiled(self._cache) else after_each_operator(tell)

    def _read(self, result: Any) -> Tensors:
        outputs = Contents(result).arrays
        self._output_bytes = [values.nbytes for values in outputs.values()]
        return outputs
