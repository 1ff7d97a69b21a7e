"""Reading a program's outputs and inner tensors, for `determinism`."""

import inspect
import linecache
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from types import FrameType
from typing import Any

import torch

from steadyrt.backends.hazards import scan_torch
from steadyrt.backends.probing import (
    CALL_LEVELS,
    OnTensor,
    Probe,
    Setting,
    Survey,
    narrowest_precision,
)
from steadyrt.backends.torch.internals import after_each_operator
from steadyrt.backends.torch.kernels import kernel_called, node_label, source_nodes, traced_origins
from steadyrt.backends.torch.program import Program
from steadyrt.backends.torch.runner import model_errors
from steadyrt.backends.torch.tensors import Contents, dtype_name, named_tensors, to_numpy
from steadyrt.formats.builds.torch_trace import numbered
from steadyrt.formats.flow import Flow, Step
from steadyrt.records.columns import Tensors

_VARIABLE = re.compile(r"\b(?:buf\d+|arg\d+_\d+|primals_\d+)\b")
_OUTSIDE = "code outside the compiled graph"


def survey_program(program: Program, sample: Tensors) -> Survey:
    """Run one query to list the operators. An exported graph also has the untaken branches."""
    namer, on_gpu = _OperatorNamer(program.module), program.device.type == "cuda"
    operators, counts, dtypes = [], Counter[str](), set[str]()

    def record(operator: Any, args: tuple[Any, ...], _: Any, result: Any) -> None:
        node = numbered(namer.name(operator), counts)
        operators.append((node, _operator_name(operator), _is_random(operator, args)))
        for tensor in _tensors_in(result):
            dtypes.add("quantised" if tensor.is_quantized else dtype_name(tensor.dtype))

    with model_errors(), torch.compiler.set_stance("force_eager"), after_each_operator(record):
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
        scan_torch(operators, on_gpu),
        settings,
        "streams" if on_gpu else "threads",
        "each kernel's results" if program.is_compiled else "each operator's results",
        captures_all=True,
        unread_outputs=tuple(Contents(result).unread),
        tensor_digests=program.tensor_digests,
        code_sha256=program.code_sha256,
    )


def _exported_operators(model: Any) -> Iterator[tuple[str, str, bool]]:
    for path, module in model.named_modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            if node.op == "call_function":
                name = "/".join(filter(None, (path, node.name)))
                yield name, _operator_name(node.target), _is_random(node.target, node.args)


class ProgramProbe(Probe):
    """Each call gets new input tensors, in case the model writes to them."""

    def __init__(self, program: Program) -> None:
        self._program = program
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

    def watch(
        self, sample: Tensors, on_tensor: OnTensor, poison: int | None
    ) -> tuple[Tensors, Flow]:
        program = self._program
        with self._in_lane(0):
            call, inputs = program.bind(sample)
            tracer: _KernelTracer | _OperatorTracer
            if program.is_compiled:
                if self._names is None:
                    traced = traced_origins(program, sample).items()
                    self._names = {name: node_label(name, one) for name, one in traced}
                tracer = _KernelTracer(program, inputs, on_tensor, self._names)
            else:
                tracer = _OperatorTracer(program, inputs, on_tensor)
            with self._poisoned(poison), tracer.tracing():
                result = call()
            return self._read(result), tracer.flow(result)

    @contextmanager
    def _in_lane(self, lane: int) -> Iterator[None]:
        with ExitStack() as stack:
            if (device := self._program.device).type == "cuda":
                if lane not in self._streams:
                    torch.cuda.synchronize(device)
                    self._streams[lane] = torch.cuda.Stream(device)
                stack.enter_context(torch.cuda.stream(self._streams[lane]))
            with model_errors(), torch.no_grad():
                yield

    def _poisoned(self, poison: int | None) -> Any:
        """Fill the memory that the model is likely to allocate for its outputs."""
        if poison is None:
            return ExitStack()
        device = self._program.device
        fill = partial(torch.full, fill_value=poison, dtype=torch.uint8, device=device)
        freed = [fill((size,)) for size in self._output_bytes]
        del freed

        def fill_empty(operator: Any, _: Any, __: Any, result: Any) -> None:
            if "empty" in _operator_name(operator):
                for tensor in _tensors_in(result):
                    tensor.untyped_storage().fill_(poison)

        return ExitStack() if self._program.is_compiled else after_each_operator(fill_empty)

    def _read(self, result: Any) -> Tensors:
        outputs = Contents(result).arrays
        self._output_bytes = [values.nbytes for values in outputs.values()]
        return outputs


def _storage_id(tensor: Any) -> int:
    """Return a number that a tensor shares with its views."""
    is_dense = tensor.layout == torch.strided
    return int(tensor.untyped_storage().data_ptr()) if is_dense else id(tensor)


def _tensors_in(value: Any) -> list[Any]:
    return [tensor for _, tensor in named_tensors(value, "") if tensor.numel()]


def _operator_name(operator: Any) -> str:
    return str(operator.__name__).partition(".")[0]


def _is_random(operator: Any, args: tuple[Any, ...]) -> bool:
    name = _operator_name(operator)
    if "dropout" in name:
        return len(args) < 3 or bool(args[1] and args[2])
    # Attention and recurrent layers have the tag for a dropout that is off in inference.
    tagged = torch.Tag.nondeterministic_seeded in getattr(operator, "tags", ())
    return tagged and not any(word in name for word in ("attention", "rnn", "lstm", "gru", "rrelu"))


class _OperatorNamer:
    """Names an operator after the module, or the exported graph's node, that is running it."""

    def __init__(self, model: Any) -> None:
        self._paths = {id(module): path for path, module in model.named_modules()}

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
        return "/".join(filter(None, (self._paths.get(id(module)), _operator_name(operator))))


class _OperatorTracer:
    """Reads the tensors of an eager query after each operator."""

    def __init__(self, program: Program, inputs: list[Any], on_tensor: OnTensor) -> None:
        self._namer, self._on_tensor = _OperatorNamer(program.module), on_tensor
        self._counts = Counter[str]()
        self._steps: list[Step] = []
        self._writers: dict[int, list[str]] = {_storage_id(tensor): [] for tensor in inputs}
        """Only for memory whose values depend on the inputs, or are random."""

    def tracing(self) -> AbstractContextManager[Any]:
        return after_each_operator(self._on_operator)

    def _on_operator(self, operator: Any, args: tuple[Any, ...], kwargs: Any, result: Any) -> None:
        given = [_storage_id(tensor) for tensor in _tensors_in((args, kwargs))]
        name, written = _operator_name(operator), _tensors_in(result)
        if not (name.endswith("_") or "out" in kwargs):
            written = [tensor for tensor in written if _storage_id(tensor) not in given]
        shape_only = name.endswith("_like") or name.startswith("new_")
        live = not shape_only and any(storage in self._writers for storage in given)
        if not (written and (live or _is_random(operator, args))):
            for tensor in written:
                self._writers.pop(_storage_id(tensor), None)
            return
        label = numbered(self._namer.name(operator), self._counts)
        reads = [writer for storage in given for writer in self._writers.get(storage, [])]
        writes = [f"{label}:{index}" for index in range(len(written))]
        self._steps.append(Step([label], name, reads, writes))
        for tensor, key in zip(written, writes, strict=True):
            storage = _storage_id(tensor)
            in_part = storage in given and tensor.nbytes < tensor.untyped_storage().nbytes()
            self._writers[storage] = [*(self._writers.get(storage, []) if in_part else []), key]
            if not tensor.is_quantized:
                self._on_tensor(key, to_numpy(tensor))

    def flow(self, result: Any) -> Flow:
        outputs = Contents(result).tensors.items()
        return Flow(self._steps, {n: self._writers.get(_storage_id(t), []) for n, t in outputs})


class _KernelTracer:
    """Reads tensors between the lines of Inductor's wrapper, with a Python trace function.

    That leaves the kernels unchanged. Hooks or additional outputs would compile other kernels.
    """

    def __init__(
        self, program: Program, inputs: list[Any], on_tensor: OnTensor, names: dict[str, str]
    ) -> None:
        self._cache, self._on_tensor, self._counts = str(program.cache), on_tensor, Counter[str]()
        known = [*inputs, *program.module.parameters(), *program.module.buffers()]
        self._known, self._names = set(map(_storage_id, known)), names
        self._steps: list[Step] = []
        self._writers: dict[int, list[str]] = {}
        """The keys of the results that start at each address."""
        self._reserved: set[int] = set()
        """Addresses that were allocated for the next kernel that receives them."""

    @contextmanager
    def tracing(self) -> Iterator[None]:
        before = sys.gettrace()
        sys.settrace(self._enter)
        try:
            yield
        finally:
            sys.settrace(before)

    def _enter(self, frame: FrameType, *_: Any) -> Any:
        is_generated = frame.f_code.co_filename.startswith(self._cache)
        if not (is_generated and re.match("call|partition", frame.f_code.co_name)):
            return None
        last = 0

        def step(frame: FrameType, *_: Any) -> Any:
            nonlocal last
            if last:
                self._after_line(frame, last)
            last = frame.f_lineno
            return step

        return step

    def _after_line(self, frame: FrameType, number: int) -> None:
        line = linecache.getline(frame.f_code.co_filename, number)
        variables = {
            name: _tensors_in(frame.f_locals.get(name)) for name in _VARIABLE.findall(line)
        }
        assigned = variables.get(line.partition(" = ")[0].strip(), [])
        if name := kernel_called(line):
            self._reserve(assigned, reused=False)
            in_place = name.endswith("_") and not name.startswith(("triton", "cpp"))
            if in_place and variables:
                self._reserve(next(iter(variables.values())), reused=True)
            self._after_kernel(
                name, [self._names.get(n, n) for n in _sources(frame, number)], variables
            )
        elif "empty_strided" in line or "# reuse" in line or "# alias" in line:
            self._reserve(assigned, reused="# reuse" in line)

    def _reserve(self, tensors: list[Any], *, reused: bool) -> None:
        for tensor in tensors:
            self._reserved.add(tensor.data_ptr())
            if not reused:
                self._writers.pop(tensor.data_ptr(), None)

    def _after_kernel(self, name: str, nodes: list[str], variables: dict[str, list[Any]]) -> None:
        reads, written = [], {}
        for variable, tensors in variables.items():
            for tensor in tensors:
                if tensor.data_ptr() in self._reserved:
                    written[tensor.data_ptr()] = tensor
                elif variable.startswith("arg") and self._is_from_outside(tensor):
                    last = self._steps[-1].writes if self._steps else []
                    self._add_step([_OUTSIDE], _OUTSIDE, last, [tensor])
                reads += self._writers_within(tensor)
        # An atomic add writes where an earlier kernel already has.
        changed = [t for v, ts in variables.items() for t in ts if v.startswith("buf")]
        self._add_step(nodes or [name], name, reads, list(written.values()) or changed[-1:])

    def _is_from_outside(self, tensor: Any) -> bool:
        return _storage_id(tensor) not in self._known and not self._writers_within(tensor)

    def _writers_within(self, tensor: Any) -> list[str]:
        start = _storage_id(tensor)
        end = start + tensor.untyped_storage().nbytes()
        return [key for i, keys in self._writers.items() if start <= i < end for key in keys]

    def _add_step(
        self, nodes: list[str], operator: str, reads: list[str], written: list[Any]
    ) -> None:
        # Keys use the model's nodes, since another build may compute them with another kernel.
        label = numbered(",".join(nodes), self._counts)
        writes = [f"{label}:{index}" for index in range(len(written))]
        self._steps.append(Step(nodes, operator, list(reads), writes))
        for tensor, key in zip(written, writes, strict=True):
            self._reserved.discard(tensor.data_ptr())
            self._writers[tensor.data_ptr()] = [key]
            self._on_tensor(key, to_numpy(tensor))

    def flow(self, result: Any) -> Flow:
        outputs, last = {}, self._steps[-1].writes if self._steps else []
        for name, tensor in Contents(result).tensors.items():
            if not (writers := self._writers_within(tensor)):
                writers = [f"{name}:end"]
                self._steps.append(Step([_OUTSIDE], _OUTSIDE, last, writers))
            outputs[name] = writers
        return Flow(self._steps, outputs)


def _sources(frame: FrameType, number: int) -> list[str]:
    """Return the nodes in the comment above a kernel's call. C++ kernels have none."""
    for above in range(number - 1, max(number - 6, 0), -1):
        line = linecache.getline(frame.f_code.co_filename, above)
        if (nodes := source_nodes(line)) is not None:
            return nodes
        if kernel_called(line):
            break
    return []
