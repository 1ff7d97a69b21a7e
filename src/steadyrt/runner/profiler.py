"""Times each layer. A process first times every shape without a profiler, and then with one."""

from collections.abc import Sequence
from functools import partial

from steadyrt.analysis.layer_times import ProcessLayerTimes, combine_layer_times
from steadyrt.analysis.run import analyse_run
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import LayerTimes, LayerTiming, TimedQueries
from steadyrt.formats.onnx_graph import OnnxGraph
from steadyrt.records.layers import Profile
from steadyrt.runner.built_model import FIRST_LOAD_LIMIT_S, SAMPLE_INTERVAL_S, BuiltModel
from steadyrt.runner.jobs import BuildResult, open_built
from steadyrt.runner.schedule import FEWEST_QUERIES, MAX_QUERIES
from steadyrt.runner.supervisor import Watch, run_job
from steadyrt.runner.worker import Link
from steadyrt.telemetry.sensors import Recorder

# A profiler keeps an event for each layer of each query.
_FEWEST_PROFILED, _MOST_PROFILED = 5, 200


def _job(
    result: BuildResult, run_time_s: float, with_plain: bool, link: Link
) -> tuple[list[TimedQueries], list[LayerTimes]]:
    """Time the samples. Each note says whether a timing without the profiler is going on."""
    backend, samples = open_built(result)
    backend = LayerTiming.require(backend)
    plain, layers = [], []
    for sample in samples if with_plain else ():
        runner = backend.load([sample], result.build.loop)
        runner.query()
        link.note(True)
        plain.append(runner.measure(LoopConfig(run_time_s, FEWEST_QUERIES, MAX_QUERIES)))
        link.note(False)
    # This comes last, because some profilers slow their process even after they have stopped.
    profiled = LoopConfig(run_time_s, _FEWEST_PROFILED, _MOST_PROFILED)
    for sample in samples:
        layers.append(backend.profile(sample, profiled))
        link.note(False)
    if result.model.kind == "onnx":
        known = OnnxGraph(result.task.model.path).origins()
        for at, times in enumerate(layers):
            origins = {k: [known[n] for n in own if n in known] for k, own in times.nodes.items()}
            layers[at] = times._replace(origins=origins)
    return plain, layers


def profile_once(
    built: BuiltModel, run_time_s: float, index: int, *, with_plain: bool = True
) -> list[ProcessLayerTimes]:
    """Return one fresh process's times at each shape. `with_plain` adds those with no profiler."""
    recorder, is_timing = Recorder(built.sensor.read if built.sensor else dict), [False]
    limit_s = (built.request.timeout_s or FIRST_LOAD_LIMIT_S) + run_time_s

    def read_clocks() -> None:
        if is_timing[-1]:
            recorder.sample()

    watch = Watch(limit_s, is_timing.append, read_clocks, SAMPLE_INTERVAL_S)
    job = partial(_job, built.result, run_time_s, with_plain)
    plain, layers = run_job(
        job, f"Profile run {index + 1}", watch, python=built.request.options.python
    )
    sampled = [ProcessLayerTimes(*times) for times in layers]
    for at, (queries, origin_s) in enumerate(plain):
        name = f"run {index + 1} at {_label(built.result.shapes[at])}"
        run = analyse_run(name, queries, recorder.series(origin_s, float(queries.end_ms[-1])))
        sampled[at] = sampled[at]._replace(plain=run)
    combine_profiles(built, [sampled])  # Raises if the profiler reported nothing.
    return sampled


def combine_profiles(
    built: BuiltModel, processes: Sequence[list[ProcessLayerTimes]], depth: int | None = None
) -> list[Profile]:
    """Return a profile for each shape, over all processes."""
    return [
        combine_layer_times(_label(shapes), shapes, sampled, built.build.library, depth)
        for shapes, *sampled in zip(built.result.shapes, *processes, strict=True)
    ]


def _label(shapes: dict[str, str]) -> str:
    return ",".join(shapes.values()) or "no input"
