"""The engines of a tuning's trials.

With a selector, the builder times every tactic even if one is forced, and mostly waits for the GPU.
Processes get the GPU in turns, but the threads of one process share it. Their timings are then
wrong, which does no harm: the selector and the timing cache decide everything.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import median

from steadyrt.backends.cuda import driver
from steadyrt.backends.cuda.loop import GpuRunner
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import ENGINE_FILE, BuildTask
from steadyrt.backends.shape_ranges import ShapeRange
from steadyrt.backends.tensorrt.builder import EngineBuilder
from steadyrt.backends.tensorrt.engine import Engine, EngineWorkload
from steadyrt.backends.tensorrt.library import Library
from steadyrt.backends.tensorrt.profiling import profile_layers, times_in_graph
from steadyrt.backends.tensorrt.tactics import TacticPins
from steadyrt.backends.trials import ProfiledCall, TrialBuild, TrialPlan
from steadyrt.records.build import Device, Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.lock import Pins


class _TrialBuilder(EngineBuilder):
    """Builds one trial in a folder of its own."""

    def __init__(self, engines: "TrialEngines", pins: Pins, name: str) -> None:
        (folder := engines.task.folder / name).mkdir(exist_ok=True)
        task = engines.task._replace(folder=folder, pins=pins, tuning=False, updating=False)
        self._tactics = TacticPins(engines.library, task)
        super().__init__(engines.library, task, engines.device, self._tactics)

    def finished(self) -> TrialPlan:
        return TrialPlan(self._tactics.pinned.pins, self._task.folder / ENGINE_FILE)


@dataclass
class TrialEngines:
    library: Library
    task: BuildTask
    """That of the finished build."""
    device: Device | None
    ranges: dict[str, ShapeRange]
    samples: list[Tensors]

    def build_together(self, trials: list[Pins]) -> list[TrialPlan]:
        """Build in threads. A trial that fails gets no file, so it is built again alone."""
        self.library.log.clear()
        plans = list(map(TrialPlan, trials))
        new = (at for at, pins in enumerate(trials) if not self._is_start(pins))
        builders = {at: _TrialBuilder(self, trials[at], f"trial-slot-{at}") for at in new}
        # The other calls keep Python's lock, so they could block a thread that is logging.
        for builder in builders.values():
            builder.prepare(self.ranges, self.samples)
        index = self.task.options.device or 0
        with ThreadPoolExecutor(len(trials), "builder", driver.use_device, (index,)) as threads:
            engines = list(threads.map(EngineBuilder.run, builders.values()))
        for (at, builder), engine in zip(builders.items(), engines, strict=True):
            if engine is not None:
                builder.save(engine)
                plans[at] = builder.finished()
        return plans

    def load(self, plan: TrialPlan, loop: Loop) -> TrialBuild:
        if not (plan.file or self._is_start(plan.pins)):
            self.library.log.clear()
            builder = _TrialBuilder(self, plan.pins, f"trial-{os.getpid()}")
            builder.build(self.ranges, self.samples)
            plan = builder.finished()
        engine = Engine(self.library, self.task, plan.file or self.task.folder / ENGINE_FILE)
        contexts = [EngineWorkload(engine, self.samples) for _ in range(loop.streams)]

        def profile(config: LoopConfig) -> list[ProfiledCall]:
            if times := times_in_graph(engine, self.samples[0]):
                return [ProfiledCall(ms, name) for name, ms in times.items()]
            in_graph = bool(loop.cuda_graph)
            queries = profile_layers(engine, self.samples[0], config, cuda_graph=in_graph).queries
            return [ProfiledCall(median(q.get(n, 0) for q in queries), n) for n in queries[0]]

        return TrialBuild(GpuRunner(contexts, loop), plan.pins, profile, {})

    def _is_start(self, pins: Pins) -> bool:
        return self.task.pins is not None and pins.choices == self.task.pins.choices
