"""A runtime's workloads, one a stream, in the GPU loop."""

from collections.abc import Sequence

from msgspec import structs

from steadyrt.backends.cuda.graphs import CaptureFailed
from steadyrt.backends.cuda.lane import Lane, Workload
from steadyrt.backends.cuda.loop import time_lanes
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import Timed
from steadyrt.records.build import Build, Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.finding import Finding


class GpuRunner:
    def __init__(self, workloads: Sequence[Workload], loop: Loop) -> None:
        self.workloads = workloads
        self._lanes = [Lane(workload, loop) for workload in workloads]
        self._loop = loop
        self._captured = False
        self._last_sample = 0
        self._others: dict[Loop, GpuRunner] = {}

    def query(self, sample: int = 0) -> None:
        for lane in self._lanes:
            lane.query(sample)
        self._last_sample = sample

    def _capture(self) -> None:
        if self._loop.cuda_graph and not self._captured:
            for lane in self._lanes:
                lane.capture()
            self._captured = True

    def try_capture(self, build: Build) -> None:
        """Where a graph is wanted and cannot be had, the build's runs go without."""
        try:
            self._capture()
        except CaptureFailed as error:
            build.loop = structs.replace(build.loop, cuda_graph=False)
            build.findings.append(
                Finding(
                    id="cuda-graph-failed",
                    severity="warning",
                    message="This was measured without a CUDA graph, because none can be "
                    f"captured. {error}",
                    remedy="Graphs need fixed shapes, and no loops, branches or plugins that wait "
                    "for the GPU.",
                )
            )

    def measure(self, pace: LoopConfig) -> Timed:
        self._capture()
        return time_lanes(self._lanes, self._loop, pace)

    def in_loop(self, loop: Loop) -> "GpuRunner":
        if loop not in self._others:
            self._others[loop] = GpuRunner(self.workloads[:1], loop)
        return self._others[loop]

    def outputs(self) -> Tensors:
        return self.workloads[0].read_outputs(self._last_sample)

    def kernels(self) -> None:
        """An engine's inspector has named them at the build."""
