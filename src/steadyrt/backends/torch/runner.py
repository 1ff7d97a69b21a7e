"""Running a program in the host's loop or the GPU's."""

import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import torch

from steadyrt.backends.cuda.buffer import Buffer
from steadyrt.backends.cuda.graphs import CaptureFailed
from steadyrt.backends.cuda.loop import GpuRunner
from steadyrt.backends.host_loop import HostRunner
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import LayerTimes, Runner, TimedQueries
from steadyrt.backends.torch.kernels import generated_cpu_kernels, layer_times, trace_queries
from steadyrt.backends.torch.program import Program
from steadyrt.backends.torch.tensors import Contents, named_tensors, state_tensors
from steadyrt.errors import InputError, RunError, SteadyrtError
from steadyrt.formats.builds.torch_trace import common_layers
from steadyrt.records.build import Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.layers import Layer
from steadyrt.stats.differences import differences

_KERNEL_TRACE = LoopConfig(1.0, 3, 7)
_GROWING_QUERIES = 3
_LATER_FAILURE = "The first query ran, and a later one failed"
_NOT_THE_MODEL = Path(torch.__file__).parent, Path(__file__).parents[2]


class _RenewedCall:
    """A query of a model that changes its arguments, and so needs new ones each time."""

    def __init__(self, program: Program, sample: Tensors) -> None:
        self._bind = partial(program.bind, sample)
        self.renew()

    def __call__(self) -> Any:
        return self._call()

    def renew(self) -> None:
        self._call, _ = self._bind()


class ProgramRunner(Runner):
    def __init__(
        self, program: Program, samples: list[Tensors], loop: Loop, changed: list[str]
    ) -> None:
        """`changed` names the arguments that a query is known to write to."""
        self._program, self._samples, self._loop = program, samples, loop
        self._changed, self._state = changed, self._state_sizes()
        self.gpu: GpuRunner | None = None
        self._calls: list[Any]
        if program.device.type == "cuda":
            transfers = bool(loop.transfers)
            workloads = [_CudaWorkload(program, samples, transfers) for _ in range(loop.streams)]
            self.gpu, self._calls = GpuRunner(workloads, loop), workloads[0].calls
        elif changed:
            self._calls = [_RenewedCall(program, sample) for sample in samples]
        else:
            self._calls = [program.bind(sample)[0] for sample in samples]
        renew = _RenewedCall.renew if changed else None
        self._runner = self.gpu or HostRunner(self._calls, _arrays, on_cpu=True, renew=renew)

    def query(self, sample: int = 0) -> None:
        with model_errors():
            self._runner.query(sample)

    def changed_arguments(self) -> list[str]:
        """Return the arguments that the queries so far have changed."""
        changed: dict[str, None] = {}
        for used, sample in zip(self._calls, self._samples, strict=True):
            fresh, now = map(self._program.argument_values, (self._program.bind(sample)[0], used))
            for one in differences(fresh, now, None):
                changed[f"the shape of {one.output}" if one.shapes else one.output] = None
        return list(changed)

    def measure(self, config: LoopConfig) -> TimedQueries:
        if self.gpu:
            self._check_gpu_loop(self._loop)
        with model_errors(_LATER_FAILURE):
            timed = self._runner.measure(config)
        self._check_state()
        return timed

    def _check_gpu_loop(self, loop: Loop) -> None:
        """Refuse a loop whose copy to the GPU would not restore the changed arguments."""
        if others := [name for name in self._changed if name not in self._program.examples]:
            raise InputError(
                f"The model changes {others[0]} among its arguments, which the GPU loop cannot "
                "restore between queries. Copy that argument at the start of forward."
            )
        if self._changed and (not loop.transfers or loop.regime == "pipelined"):
            raise InputError(
                f"The model overwrites its input {self._changed[0]}, so each query needs its own "
                "copy to the GPU. Measure with --transfers and --no-pipelined."
            )

    def _state_sizes(self) -> dict[str, int]:
        return {name: t.numel() for name, t in state_tensors(self._program.module).items()}

    def _check_state(self) -> None:
        """Refuse a model whose state grows in every query. Filling a cache once is allowed."""
        sizes = [self._state, self._state_sizes()]
        while sum(sizes[-1].values()) > sum(sizes[-2].values()):
            if len(sizes) > _GROWING_QUERIES:
                name = max(sizes[-1], key=lambda one: sizes[-1][one] - sizes[-2].get(one, 0))
                raise InputError(
                    f"The model's state grows with every query ({name}), so its time depends on "
                    "how long it is measured. Reset that state at the start of forward, or pass "
                    "it as an input of a fixed size."
                )
            self.query()
            sizes.append(self._state_sizes())
        self._state = sizes[-1]

    def outputs(self) -> Tensors:
        return self._runner.outputs()

    def _first_query(self) -> Callable[[], Any]:
        return self._program.bind(self._samples[0])[0] if self._changed else self._calls[0]

    def working_memory(self) -> int | None:
        """Return the peak GPU memory of a query, besides the weights and inputs."""
        if not self.gpu:
            return None
        query = self._first_query()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        query()
        return int(torch.cuda.max_memory_allocated() - before)

    def in_loop(self, loop: Loop) -> GpuRunner:
        assert self.gpu
        self._check_gpu_loop(loop)
        return self.gpu.in_loop(loop)

    def kernels(self) -> list[Layer] | None:
        layers = common_layers(self.trace(_KERNEL_TRACE))
        return layers + generated_cpu_kernels(self._program.cache) or None

    def profile(self, config: LoopConfig) -> LayerTimes:
        return layer_times(self._program, self._samples[0], self.trace(config))

    def trace(self, config: LoopConfig) -> list[list[Layer]]:
        with model_errors(_LATER_FAILURE):
            return trace_queries(self._program, self._first_query, config)


def _arrays(result: Any) -> Tensors:
    return Contents(result).arrays


@contextmanager
def model_errors(failure: str = "PyTorch cannot run the model") -> Iterator[None]:
    """Raise the errors of PyTorch and of the model as `RunError`."""
    try:
        yield
    except SteadyrtError:
        raise
    except torch.OutOfMemoryError as error:
        raise RunError("The GPU is out of memory: reduce --shapes, or free the GPU.") from error
    except Exception as error:
        cause = " ".join(re.split("\n\n|\nException raised from", str(error))[0].split())[:600]
        raise RunError(f"{failure}: {type(error).__name__}: {cause}{_where(error)}") from error


def _where(error: Exception) -> str:
    """Describe the innermost line of the model's own code in the traceback."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        is_ours = file.name == "contextlib.py" or any(map(file.is_relative_to, _NOT_THE_MODEL))
        if file.is_file() and not is_ours:
            return f" (in {frame.name}, {file.name} line {frame.lineno})"
    return ""


class _CudaWorkload:
    """A program bound to its samples on the GPU: the workload that the GPU loop times."""

    _current_stream: ClassVar[int | None] = None

    def __init__(self, program: Program, samples: list[Tensors], transfers: bool) -> None:
        self.calls: list[partial[Any]] = []
        self.inputs: list[list[Buffer]] = []
        self.outputs: list[list[Buffer]] = [[] for _ in samples]
        self._results: list[Any] = [None] * len(samples)
        self._copied: list[list[Any]] = [[] for _ in samples]
        self._transfers, self._sample = transfers, 0
        for sample in samples:
            call, tensors = program.bind(sample)
            torch.cuda.synchronize()
            buffers = [Buffer(tensor.nbytes, tensor.data_ptr()) for tensor in tensors]
            for buffer in buffers:
                buffer.read()
            self.calls.append(call)
            self.inputs.append(buffers)

    def select(self, sample: int) -> None:
        self._sample = sample

    def enqueue(self, stream: int) -> None:
        self._set_stream(stream)
        self._results[self._sample] = self.calls[self._sample]()
        if self._transfers:
            self._point_at_outputs()

    def capture(self, stream: int) -> Callable[[], Any]:
        """Capture through PyTorch, because its allocator must reserve the graph's memory."""
        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.graph(graph, stream=torch.cuda.ExternalStream(stream)):
                self.enqueue(stream)
        except RuntimeError as error:
            first: BaseException = error
            while first.__context__:
                first = first.__context__
            raise CaptureFailed(str(first).partition("\n")[0]) from error

        def launch() -> None:
            self._set_stream(stream)
            graph.replay()

        return launch

    def read_outputs(self, sample: int) -> Tensors:
        return _arrays(self._results[sample])

    def _set_stream(self, stream: int) -> None:
        # Setting it takes microseconds, during which the timed GPU would wait.
        if stream != _CudaWorkload._current_stream:
            torch.cuda.set_stream(torch.cuda.ExternalStream(stream))
            _CudaWorkload._current_stream = stream

    def _point_at_outputs(self) -> None:
        """Point the output buffers at the new tensors that each query returns."""
        found = named_tensors(self._results[self._sample], "")
        tensors = self._copied[self._sample] = [_dense(t) for _, t in found if t.is_cuda]
        buffers = self.outputs[self._sample]
        del buffers[len(tensors) :]
        for index, tensor in enumerate(tensors):
            if index == len(buffers) or buffers[index].capacity < tensor.nbytes:
                buffers[index : index + 1] = [Buffer(tensor.nbytes, tensor.data_ptr())]
            buffers[index].device, buffers[index].used_bytes = tensor.data_ptr(), tensor.nbytes


def _dense(tensor: Any) -> Any:
    if tensor.is_contiguous() or tensor.is_contiguous(memory_format=torch.channels_last):
        return tensor
    return tensor.contiguous()
