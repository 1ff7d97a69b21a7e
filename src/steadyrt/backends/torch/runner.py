"""A program in the host's loop or the GPU's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from steadyrt.backends.cuda.runner import GpuRunner
from steadyrt.backends.host_loop import time_calls
from steadyrt.backends.pace import Pace
from steadyrt.backends.protocol import LayerTimes, Timed
from steadyrt.backends.torch.kernels import generated_cpu_kernels, trace_queries
from steadyrt.backends.torch.node_map import own_nodes
from steadyrt.backends.torch.program import Program
from steadyrt.backends.torch.tensors import named_tensors, to_numpy
from steadyrt.backends.torch.workload import CudaWorkload
from steadyrt.backends.torch.wrappers import is_compiled
from steadyrt.errors import RunError, SteadyrtError
from steadyrt.formats.builds.torch_trace import usual_layers
from steadyrt.records.build import Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.layers import Layer

_IDENTIFYING = Pace(1.0, 3, 7)


class ProgramRunner:
    def __init__(self, program: Program, samples: list[Tensors], loop: Loop, cache: Path) -> None:
        self._program, self._cache = program, cache
        self._result: Any = None
        self.gpu: GpuRunner | None = None
        self._calls: list[Callable[[], Any]]
        if program.device.type == "cuda":
            transfers = bool(loop.transfers)
            workloads = [CudaWorkload(program, samples, transfers) for _ in range(loop.streams)]
            self.gpu, self._calls = GpuRunner(workloads, loop), workloads[0].calls
        else:
            self._calls = [program.bind(sample)[0] for sample in samples]

    @property
    def is_compiled(self) -> bool:
        return is_compiled(self._cache)

    def query(self, sample: int = 0) -> None:
        with explained():
            if self.gpu:
                self.gpu.query(sample)
            else:
                self._result = self._calls[sample]()

    def measure(self, pace: Pace) -> Timed:
        if self.gpu:
            return self.gpu.measure(pace)
        return time_calls(self._calls, pace, is_compute=True)

    def outputs(self) -> Tensors:
        if self.gpu:
            return self.gpu.outputs()
        return {name: to_numpy(tensor) for name, tensor in named_tensors(self._result, "output")}

    def working_memory(self) -> int | None:
        """The most GPU memory that a query takes beyond the weights and inputs."""
        if not self.gpu:
            return None
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        self._calls[0]()
        return int(torch.cuda.max_memory_allocated() - before)

    def in_loop(self, loop: Loop) -> GpuRunner:
        assert self.gpu
        return self.gpu.in_loop(loop)

    def kernels(self) -> list[Layer] | None:
        layers = usual_layers(self._trace(_IDENTIFYING))
        return layers + generated_cpu_kernels(self._cache) or None

    def profile(self, pace: Pace) -> LayerTimes:
        queries = [
            {one.name: one.average_ms or 0.0 for one in query} for query in self._trace(pace)
        ]
        names = {name for query in queries for name in query}
        return LayerTimes(queries, own_nodes(self._program.model, self._cache, names))

    def _trace(self, pace: Pace) -> list[list[Layer]]:
        model = self._program.model
        # Hooks on a compiled module would have it compiled again.
        named = model if isinstance(model, torch.nn.Module) and not self.is_compiled else None
        path = self._cache.with_name("trace.json")
        return trace_queries(self._calls[0], pace, named, self.gpu is not None, path)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except SteadyrtError:
        raise
    except torch.OutOfMemoryError as error:
        raise RunError("The GPU is out of memory: reduce --shapes, or free the GPU.") from error
    except Exception as error:
        cause = " ".join(str(error).split("\n\n")[0].split())[:600]
        raise RunError(f"PyTorch cannot run the model: {type(error).__name__}: {cause}") from error
