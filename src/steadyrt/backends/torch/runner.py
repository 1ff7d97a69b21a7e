"""A program in the host's loop or the GPU's."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch

from steadyrt.backends.cuda.runner import GpuRunner
from steadyrt.backends.host_loop import time_calls
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import LayerTimes, Timed
from steadyrt.backends.torch.contents import Contents
from steadyrt.backends.torch.kernels import generated_cpu_kernels, trace_queries
from steadyrt.backends.torch.node_map import own_nodes
from steadyrt.backends.torch.program import Program
from steadyrt.backends.torch.tensors import held_tensors
from steadyrt.backends.torch.workload import CudaWorkload
from steadyrt.backends.torch.wrappers import is_compiled
from steadyrt.errors import InputError, RunError, SteadyrtError
from steadyrt.formats.builds.torch_trace import usual_layers
from steadyrt.records.build import Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.layers import Layer
from steadyrt.stats.differences import differences

_IDENTIFYING = LoopConfig(1.0, 3, 7)
_GROWING_QUERIES = 3
_LATER = "The first query ran, and a later one failed"
_NOT_THE_MODEL = Path(torch.__file__).parent, Path(__file__).parents[2]


class _RenewedCall:
    """A query of a model that changes its arguments."""

    def __init__(self, program: Program, sample: Tensors) -> None:
        self._bind = partial(program.bind, sample)
        self.renew()

    def __call__(self) -> Any:
        return self._call()

    def renew(self) -> None:
        self._call, _ = self._bind()


class ProgramRunner:
    def __init__(
        self, program: Program, samples: list[Tensors], loop: Loop, cache: Path, changed: list[str]
    ) -> None:
        """`changed` names the arguments that a query is known to write to."""
        self._program, self._samples, self._loop, self._cache = program, samples, loop, cache
        self._changed, self._state = changed, self._state_sizes()
        self._result: Any = None
        self.gpu: GpuRunner | None = None
        self._calls: list[partial[Any]]
        self._renewed: list[_RenewedCall] = []
        if program.device.type == "cuda":
            transfers = bool(loop.transfers)
            workloads = [CudaWorkload(program, samples, transfers) for _ in range(loop.streams)]
            self.gpu, self._calls = GpuRunner(workloads, loop), workloads[0].calls
        elif changed:
            self._calls, self._renewed = [], [_RenewedCall(program, one) for one in samples]
        else:
            self._calls = [program.bind(sample)[0] for sample in samples]

    @property
    def is_compiled(self) -> bool:
        return is_compiled(self._cache)

    def query(self, sample: int = 0) -> None:
        with explained():
            if self.gpu:
                self.gpu.query(sample)
            elif self._renewed:
                self._result = self._renewed[sample]()
                self._renewed[sample].renew()
            else:
                self._result = self._calls[sample]()

    def changed_arguments(self) -> list[str]:
        """Those whose values the queries so far have changed."""
        changed: dict[str, None] = {}
        for used, sample in zip(self._calls, self._samples, strict=True):
            fresh, now = map(self._program.passed, (self._program.bind(sample)[0], used))
            for one in differences(fresh, now, None):
                changed[f"the shape of {one.output}" if one.shapes else one.output] = None
        return list(changed)

    def measure(self, pace: LoopConfig) -> Timed:
        with explained(_LATER):
            if self.gpu:
                self._check_gpu_loop(self._loop)
                timed = self.gpu.measure(pace)
            elif self._renewed:
                timed = time_calls(self._renewed, pace, is_compute=True, renew=_RenewedCall.renew)
            else:
                timed = time_calls(self._calls, pace, is_compute=True)
        self._check_state()
        return timed

    def _check_gpu_loop(self, loop: Loop) -> None:
        """The copy to the GPU before each query is what renews an input there."""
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
        return {name: t.numel() for name, t in held_tensors(self._program.model).items()}

    def _check_state(self) -> None:
        """A model that fills a cache once is steady. One that adds to it in every call is not."""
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
        return self.gpu.outputs() if self.gpu else Contents(self._result).arrays

    def _first_query(self) -> Callable[[], Any]:
        return self._program.bind(self._samples[0])[0] if self._changed else self._calls[0]

    def working_memory(self) -> int | None:
        """The most GPU memory that a query takes beyond the weights and inputs."""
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
        layers = usual_layers(self._trace(_IDENTIFYING))
        return layers + generated_cpu_kernels(self._cache) or None

    def profile(self, pace: LoopConfig) -> LayerTimes:
        queries = [
            {one.name: one.average_ms or 0.0 for one in query} for query in self._trace(pace)
        ]
        names = {name for query in queries for name in query}
        return LayerTimes(queries, own_nodes(self._program.model, self._cache, names))

    def _trace(self, pace: LoopConfig) -> list[list[Layer]]:
        model = self._program.model
        # Hooks on a compiled module would have it compiled again.
        named = model if isinstance(model, torch.nn.Module) and not self.is_compiled else None
        path = self._cache.with_name("trace.json")
        with explained(_LATER):
            return trace_queries(self._first_query, pace, named, self.gpu is not None, path)


@contextmanager
def explained(failure: str = "PyTorch cannot run the model") -> Iterator[None]:
    try:
        yield
    except SteadyrtError:
        raise
    except torch.OutOfMemoryError as error:
        raise RunError("The GPU is out of memory: reduce --shapes, or free the GPU.") from error
    except Exception as error:
        cause = " ".join(str(error).split("\n\n")[0].split())[:600]
        raise RunError(f"{failure}: {type(error).__name__}: {cause}{_where(error)}") from error


def _where(error: Exception) -> str:
    """The innermost line of the model's own code."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        is_ours = file.name == "contextlib.py" or any(map(file.is_relative_to, _NOT_THE_MODEL))
        if file.is_file() and not is_ours:
            return f" (in {frame.name}, {file.name} line {frame.lineno})"
    return ""
