"""Times by layer. Each process first times every shape undisturbed, and only then by layer."""

from functools import partial
from typing import Any, NamedTuple

from steadyrt.analysis.profile.layer_times import Sampled, combine
from steadyrt.analysis.run import analyse_run
from steadyrt.backends.pace import Pace
from steadyrt.backends.protocol import LayerTimes, Timed
from steadyrt.errors import InputError
from steadyrt.experiments.jobs import Built, open_built
from steadyrt.experiments.process import FIRST_LOAD_LIMIT_S, SAMPLE_INTERVAL_S
from steadyrt.experiments.schedule import FEWEST_QUERIES, MAX_QUERIES
from steadyrt.experiments.supervisor import Patient, run_job
from steadyrt.experiments.trial import Trial
from steadyrt.experiments.worker import Link
from steadyrt.records.layers import Profile
from steadyrt.records.run import Run
from steadyrt.telemetry.protocol import Recorder

# A profiler keeps an event for each layer of each query.
_FEWEST_PROFILED, _MOST_PROFILED = 5, 200


class _Profiled(NamedTuple):
    plain: list[Timed]
    layers: list[LayerTimes]


def _job(built: Built, run_time_s: float, with_plain: bool, link: Link) -> _Profiled:
    backend, samples = open_built(built)
    if not hasattr(backend, "profile"):
        raise InputError(f"The {built.backend} backend cannot time layers.")
    result = _Profiled([], [])
    for sample in samples if with_plain else ():
        runner = backend.load([sample], built.build.loop)
        runner.query()
        link.note(True)
        result.plain.append(runner.measure(Pace(run_time_s, FEWEST_QUERIES, MAX_QUERIES)))
        link.note(False)
    # Some profilers go on slowing their process after they are done.
    for sample in samples:
        result.layers.append(
            backend.profile(sample, Pace(run_time_s, _FEWEST_PROFILED, _MOST_PROFILED))
        )
        link.note(False)
    return result


class _Watch(Patient):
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
    def __init__(self, trial: Trial) -> None:
        self.trial, self.processes = trial, 0
        self.runs: list[Run] = []
        self.profiles: list[Profile] = []
        self._labels = [",".join(shapes.values()) or "no input" for shapes in trial.built.shapes]
        self._sampled: list[list[Sampled]] = [[] for _ in self._labels]

    def run(self, run_time_s: float, *, with_plain: bool = True) -> None:
        """Adds a process, and brings `profiles` up to date."""
        trial, number = self.trial, self.processes + 1
        recorder = Recorder(trial.sensor.read) if trial.sensor else None
        watch = _Watch((trial.request.timeout_s or FIRST_LOAD_LIMIT_S) + run_time_s, recorder)
        job = partial(_job, trial.built, run_time_s, with_plain)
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
            combine(label, shapes, sampled, trial.built.build.library)
            for label, shapes, sampled in zip(self._labels, trial.built.shapes, grown, strict=True)
        ]
        self._sampled, self.runs, self.processes = grown, self.runs + runs, number
