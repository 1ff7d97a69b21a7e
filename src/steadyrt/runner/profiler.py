"""Times by layer. Each process first times every shape undisturbed, and only then by layer."""

from functools import partial
from typing import Any, NamedTuple

from steadyrt.analysis.layer_times import Sampled, combine
from steadyrt.analysis.run import analyse_run
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import LayerTimes, Timed
from steadyrt.errors import InputError
from steadyrt.records.layers import Profile
from steadyrt.records.run import Run
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.jobs import BuildResult, open_built
from steadyrt.runner.process import FIRST_LOAD_LIMIT_S, SAMPLE_INTERVAL_S
from steadyrt.runner.schedule import FEWEST_QUERIES, MAX_QUERIES
from steadyrt.runner.supervisor import HeartbeatTimeout, run_job
from steadyrt.runner.worker import Link
from steadyrt.telemetry.protocol import Recorder

# A profiler keeps an event for each layer of each query.
_FEWEST_PROFILED, _MOST_PROFILED = 5, 200


class _Profiled(NamedTuple):
    plain: list[Timed]
    layers: list[LayerTimes]


def _job(result: BuildResult, run_time_s: float, with_plain: bool, link: Link) -> _Profiled:
    backend, samples = open_built(result)
    if not hasattr(backend, "profile"):
        raise InputError(f"The {result.backend} backend cannot time layers.")
    profiled = _Profiled([], [])
    for sample in samples if with_plain else ():
        runner = backend.load([sample], result.build.loop)
        runner.query()
        link.note(True)
        profiled.plain.append(runner.measure(LoopConfig(run_time_s, FEWEST_QUERIES, MAX_QUERIES)))
        link.note(False)
    # Some profilers go on slowing their process after they are done.
    for sample in samples:
        profiled.layers.append(
            backend.profile(sample, LoopConfig(run_time_s, _FEWEST_PROFILED, _MOST_PROFILED))
        )
        link.note(False)
    return profiled


class _Watch(HeartbeatTimeout):
    """Reads the clocks while the job says that it is timing."""

    tick_s = SAMPLE_INTERVAL_S

    def __init__(self, limit_s: float, recorder: Recorder | None) -> None:
        super().__init__(limit_s)
        self._recorder, self._timing = recorder, False

    def note(self, value: Any) -> None:
        self._timing = value
        super().note(value)

    def tick(self) -> None:
        if self._recorder and self._timing:
            self._recorder.sample()


class Profiler:
    def __init__(self, built: BuiltModel) -> None:
        self.built, self.processes = built, 0
        self.runs: list[Run] = []
        self.profiles: list[Profile] = []
        self._labels = [",".join(shapes.values()) or "no input" for shapes in built.result.shapes]
        self._sampled: list[list[Sampled]] = [[] for _ in self._labels]

    def run(self, run_time_s: float, *, with_plain: bool = True) -> None:
        """Adds a process, and brings `profiles` up to date."""
        built, number = self.built, self.processes + 1
        recorder = Recorder(built.sensor.read) if built.sensor else None
        watch = _Watch((built.request.timeout_s or FIRST_LOAD_LIMIT_S) + run_time_s, recorder)
        job = partial(_job, built.result, run_time_s, with_plain)
        plain, layers = run_job(job, f"Profile run {number}", watch)
        runs = [
            analyse_run(
                f"run {number} at {label}",
                queries,
                recorder.series(origin_s, float(queries.end_ms[-1])) if recorder else None,
            )
            for label, (queries, origin_s) in zip(self._labels, plain, strict=False)
        ]
        grown = [
            [*earlier, Sampled(*times, runs[index] if runs else None)]
            for index, (earlier, times) in enumerate(zip(self._sampled, layers, strict=True))
        ]
        self.profiles = [
            combine(label, shapes, sampled, built.build.library)
            for label, shapes, sampled in zip(self._labels, built.result.shapes, grown, strict=True)
        ]
        self._sampled, self.runs, self.processes = grown, self.runs + runs, number
