"""An engine's contexts in the GPU loop."""

from steadyrt.backends.cuda.lane import CaptureFailed, Lane
from steadyrt.backends.cuda.loop import time_lanes
from steadyrt.backends.pace import Pace
from steadyrt.backends.protocol import Timed
from steadyrt.backends.tensorrt.context import Context
from steadyrt.backends.tensorrt.engine import Engine
from steadyrt.records.build import Loop
from steadyrt.records.columns import Tensors


class EngineRunner:
    def __init__(self, engine: Engine, samples: list[Tensors], loop: Loop) -> None:
        self.contexts = [Context(engine, samples) for _ in range(loop.streams)]
        self._lanes = [Lane(context, loop) for context in self.contexts]
        self._loop = loop
        self._captured = False
        self._last_sample = 0

    def query(self, sample: int = 0) -> None:
        for lane in self._lanes:
            lane.query(sample)
        self._last_sample = sample

    def capture(self) -> None:
        if self.contexts[0].has_data_dependent_shapes:
            raise CaptureFailed("An output's shape depends on the data.")
        if self.contexts[0].shapes_vary:
            raise CaptureFailed("The samples differ in shape, and a context's graph holds one.")
        for lane in self._lanes:
            lane.capture()
        self._captured = True

    def measure(self, pace: Pace) -> Timed:
        if self._loop.cuda_graph and not self._captured:
            self.capture()
        return time_lanes(self._lanes, self._loop, pace)

    def outputs(self) -> Tensors:
        return self.contexts[0].read_outputs(self._last_sample)
