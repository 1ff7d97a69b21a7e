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
from steadyrt.backends.tensorrt.profiling import profile_layers
from steadyrt.backends.tensorrt.tactics import TacticPins
from steadyrt.backends.trials import ProfiledCall, TrialBuild, TrialPlan
from steadyrt.records.build import Device, Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.lock import Pins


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
        new = [at for at, pins in enumerate(trials) if not self._is_start(pins)]
        builds = {at: self._builder(trials[at], f"trial-slot-{at}") for at in new}
        # The other calls keep Python's lock, so they could block a thread that is logging.
        builders = [builder for builder, *_ in builds.values()]
        for builder in builders:
            builder.prepare(self.ranges, self.samples)
        index = self.task.options.device or 0
        with ThreadPoolExecutor(len(trials), "builder", driver.use_device, (index,)) as threads:
            engines = list(threads.map(EngineBuilder.run, builders))
        for (at, (builder, tactics, task)), engine in zip(builds.items(), engines, strict=True):
            if engine is not None:
                builder.save(engine)
                plans[at] = TrialPlan(tactics.pinned.pins, task.folder / ENGINE_FILE)
        return plans

    def load(self, plan: TrialPlan, loop: Loop) -> TrialBuild:
        pins, task, file = plan.pins, self.task, plan.file
        if not (file or self._is_start(pins)):
            self.library.log.clear()
            builder, tactics, task = self._builder(pins, f"trial-{os.getpid()}")
            builder.build(self.ranges, self.samples)
            pins = tactics.pinned.pins
        engine = Engine(self.library, task, file or task.folder / ENGINE_FILE)
        contexts, sample = (
            [EngineWorkload(engine, self.samples) for _ in range(loop.streams)],
            self.samples[0],
        )

        def profile(config: LoopConfig) -> list[ProfiledCall]:
            queries = profile_layers(
                engine, sample, config, cuda_graph=bool(loop.cuda_graph)
            ).queries
            return [ProfiledCall(median(q.get(n, 0) for q in queries), n) for n in queries[0]]

        return TrialBuild(GpuRunner(contexts, loop), pins, profile, {})

    def _is_start(self, pins: Pins) -> bool:
        return self.task.pins is not None and pins.choices == self.task.pins.choices

    def _builder(self, pins: Pins, name: str) -> tuple[EngineBuilder, TacticPins, BuildTask]:
        (folder := self.task.folder / name).mkdir(exist_ok=True)
        task = self.task._replace(folder=folder, pins=pins, tuning=False, updating=False)
        tactics = TacticPins(self.library, task)
        return EngineBuilder(self.library, task, self.device, tactics), tactics, task
