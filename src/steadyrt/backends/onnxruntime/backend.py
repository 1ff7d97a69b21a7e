"""The ONNX Runtime backend."""

import json
from pathlib import Path
from typing import Any

from steadyrt.backends.cuda import driver
from steadyrt.backends.host_loop import time_calls
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.onnxruntime import values
from steadyrt.backends.onnxruntime.pins import (
    collect_timing_cache,
    lay_out_timing_cache,
    session_outlook,
)
from steadyrt.backends.onnxruntime.placement import check_placement, convolves_on_cuda
from steadyrt.backends.onnxruntime.probe import SessionProbe, survey_session
from steadyrt.backends.onnxruntime.profiling import profile_layers
from steadyrt.backends.onnxruntime.session import (
    CUDNN_SEARCH,
    PROVIDERS,
    check_installed,
    import_onnxruntime,
    open_session,
    times_convolutions,
)
from steadyrt.backends.pinning import BackendInfo, LoadedModel, Pinned
from steadyrt.backends.probing import Survey
from steadyrt.backends.protocol import LayerTimes, Task, Timed, Unusable
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.records.build import Build, Device, Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.finding import Finding
from steadyrt.records.options import flags

_GPU_OPTIONS = {"device", "provider_options"}


class OnnxRuntime:
    OPTIONS = frozenset(
        {"threads", "deterministic", "optimization_level", "provider", *_GPU_OPTIONS}
    )
    MODEL_KINDS = frozenset({"onnx"})

    def __init__(self, name: str, task: Task) -> None:
        self._name, self._task = name, task
        self._ort = import_onnxruntime()
        self._provider = task.options.provider or "cpu"
        check_installed(self._ort, self._provider)
        if self._provider == "cpu" and (unused := task.options.given() & _GPU_OPTIONS):
            raise Unusable(f"With ONNX Runtime, {flags(unused)} needs --provider cuda or tensorrt.")

    def inputs(self, declared: list[TensorSpec] | None) -> list[TensorSpec]:
        return declared or []

    def _unbuilt(self) -> Build:
        return Build(
            backend=self._name,
            library="ONNX Runtime",
            library_version=self._ort.__version__,
            provider=self._provider,
            device=None if self._provider == "cpu" else self._gpu(),
            clocks={"latency_ms": "host", "throughput_qps": "host"},
        )

    def build(self, samples: list[Tensors]) -> Build:
        on_cpu = self._provider == "cpu"
        lay_out_timing_cache(self._task)
        profile = None if on_cpu else self._task.folder / "placement"
        session = open_session(self._ort, self._task, self._provider, profile)
        runner = _Runner(self._ort, session, samples, on_cpu)
        runner.query()
        build = self._unbuilt()
        if on_cpu:
            build.clocks["compute_ms"] = "host"
            build.findings += self._idle_gpu_provider()
        else:
            events = json.loads(Path(session.end_profiling()).read_bytes())
            build.findings += check_placement(events, self._provider)
            build.tunes_at_build = self._provider == "tensorrt"
            build.tunes_at_load = self._searches_by_time(build) and convolves_on_cuda(events)
        return build

    def _searches_by_time(self, build: Build) -> bool:
        search = self._task.options.provider_options.get(CUDNN_SEARCH, "EXHAUSTIVE")
        return search == "EXHAUSTIVE" and times_convolutions(build)

    def load(self, samples: list[Tensors], loop: Loop) -> "_Runner":
        session = open_session(self._ort, self._task, self._provider)
        runner = _Runner(self._ort, session, samples, self._provider == "cpu")
        if self._provider != "cpu":
            # Each further shape is tuned or built on first sight, which must not be timed.
            shapes = [tuple(array.shape for array in sample.values()) for sample in samples]
            for shape, number in {shape: at for at, shape in enumerate(shapes)}.items():
                if shape != shapes[0]:
                    runner.query(number)
        return runner

    def profile(self, sample: Tensors, pace: LoopConfig) -> LayerTimes:
        return profile_layers(self._ort, self._task, self._provider, sample, pace)

    def survey(self, sample: Tensors) -> Survey:
        is_timed = self._provider == "cuda" and self._searches_by_time(self._unbuilt())
        return survey_session(self._task, self._provider, times_convolutions=is_timed)

    def probe(self, expose: list[str] | None = None) -> SessionProbe:
        session = open_session(self._ort, self._task, self._provider, expose=expose)
        return SessionProbe(self._ort, session, expose or [])

    def outlook(self) -> BackendInfo:
        return session_outlook(self._unbuilt(), self._task.options)

    def pinned(self) -> Pinned:
        return Pinned(collect_timing_cache(self._task), [])

    def hand_over(self, samples: list[Tensors]) -> LoadedModel:
        session = open_session(self._ort, self._task, self._provider)
        probe = SessionProbe(self._ort, session, [])
        return LoadedModel("session", session, [probe.run(sample) for sample in samples])

    def _gpu(self) -> Device:
        index = self._task.options.device or 0
        try:
            return driver.describe_device(index)
        except Unusable:  # ONNX Runtime does not need cuda-bindings.
            return Device(f"GPU {index}")

    def _idle_gpu_provider(self) -> list[Finding]:
        has_cuda = PROVIDERS["cuda"] in self._ort.get_available_providers()
        if self._task.options.provider or not has_cuda:
            return []
        message = "This ran on the CPU, though ONNX Runtime has a CUDA provider here."
        return [Finding("gpu-not-used", "info", message, "Pass --provider cuda to use the GPU.")]


class _Runner:
    def __init__(self, ort: Any, session: Any, samples: list[Tensors], on_cpu: bool) -> None:
        self.session = session
        self._calls = [values.bind(ort, session, sample) for sample in samples]
        self._on_cpu = on_cpu
        self._results: list[Any] = []

    def query(self, sample: int = 0) -> None:
        self._results = values.explained(self._calls[sample])

    def measure(self, pace: LoopConfig) -> Timed:
        return time_calls(self._calls, pace, is_compute=self._on_cpu)

    def outputs(self) -> Tensors:
        return values.named(self.session, self._results)

    def kernels(self) -> None:
        """ONNX Runtime does not say which kernels it chose."""
