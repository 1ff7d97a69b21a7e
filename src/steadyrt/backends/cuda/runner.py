"""Running a runtime's workloads in the GPU loop, one for each stream."""

from collections.abc import Sequence

from msgspec import structs

from steadyrt.backends.cuda.graphs import CaptureFailed
from steadyrt.backends.cuda.lane import Lane, Workload
from steadyrt.backends.cuda.loop import time_lanes
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import Runner, TimedQueries
from steadyrt.records.build import Build, Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.finding import Finding


class GpuRunner(Runner):
    def __init__(self, workloads: Sequence[Workload], loop: Loop) -> None:
        self.workloads = workloads
        self._lanes = [Lane(workload, loop) for workload in workloads]
        self._loop = loop
        self._captured = False
        self._last_sample = 0
        self._other_loops: dict[Loop, GpuRunner] = {}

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
        """Capture the CUDA graph, if one is wanted. If that fails, turn it off for the build."""
        try:
            self._capture()
        except CaptureFailed as error:
            build.loop = structs.replace(build.loop, cuda_graph=False)
            message = f"This was measured without a CUDA graph, because capture failed. {error}"
            remedy = "Graphs need fixed shapes. No loop, branch or plugin may wait for the GPU."
            build.findings.append(Finding("cuda-graph-failed", "warning", message, remedy))

    def measure(self, config: LoopConfig) -> TimedQueries:
        self._capture()
        return time_lanes(self._lanes, self._loop, config)

    def in_loop(self, loop: Loop) -> "GpuRunner":
        if loop not in self._other_loops:
            self._other_loops[loop] = GpuRunner(self.workloads[:1], loop)
        return self._other_loops[loop]

    def outputs(self) -> Tensors:
        return self.workloads[0].read_outputs(self._last_sample)
