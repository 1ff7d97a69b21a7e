"""The ONNX Runtime backend."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from msgspec import structs

from steadyrt.backends.cuda import driver
from steadyrt.backends.cuda.loop import clocks, fill_loop, graph_failed
from steadyrt.backends.hazards import scan_onnx
from steadyrt.backends.host_loop import host_clocks
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.onnxruntime.gpu import SessionGpuRunner, launched_kernels, unbindable
from steadyrt.backends.onnxruntime.profiling import check_placement, executed_nodes, profile_layers
from steadyrt.backends.onnxruntime.session import (
    PROVIDERS,
    OrtSession,
    SessionRunner,
    asks_for_graph,
    describe_session,
    import_ort,
    is_true,
)
from steadyrt.backends.pinning import BackendInfo, Exported, Exporting, LoadedModel, Pinned, Pinning
from steadyrt.backends.probing import CALL_LEVELS, Probing, Setting, Survey, narrowest_precision
from steadyrt.backends.protocol import (
    BackendUnavailable,
    BuildTask,
    LayerTimes,
    LayerTiming,
    Runner,
)
from steadyrt.backends.shape_ranges import given_ranges, with_ranges
from steadyrt.cores import usual_threads
from steadyrt.errors import InputError, RunError, SteadyrtError
from steadyrt.formats.builds.cache_messages import has_new_entries
from steadyrt.formats.numbers import major_minor
from steadyrt.formats.onnx_graph import OnnxGraph
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.records.build import Build, Device, Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.finding import Finding
from steadyrt.records.lock import Pins
from steadyrt.records.options import LOOP_OPTIONS, RANGE_OPTIONS, flags

_GPU_OPTIONS = {"device", "provider_options", *LOOP_OPTIONS}
_FIRST_WITH_GRAPH_IDS = (1, 18)
_CUDNN_SEARCH = "cudnn_conv_algo_search"
# The TensorRT provider finds its timing cache by the GPU's compute capability.
_CACHE_NAME = re.compile(r"TensorrtExecutionProvider_cache_sm\w+\.timing")


class OnnxRuntime(LayerTiming, Probing, Pinning, Exporting):
    OPTIONS = frozenset(
        {
            "threads",
            "deterministic",
            "optimization_level",
            "provider",
            *_GPU_OPTIONS,
            *RANGE_OPTIONS,
        }
    )

    def __init__(self, name: str, task: BuildTask) -> None:
        super().__init__(name, task)
        self._provider = task.options.provider or "cpu"
        self._on_cpu = self._provider == "cpu"
        self._ort = import_ort(self._provider)
        if self._on_cpu and (unused := task.options.given() & _GPU_OPTIONS):
            raise BackendUnavailable(
                f"With ONNX Runtime, {flags(unused)} needs --provider cuda or tensorrt."
            )

    def inputs(self, declared: list[TensorSpec] | None) -> list[TensorSpec]:
        return with_ranges(specs := declared or [], given_ranges(self.task.options, specs))

    def _describe(self) -> Build:
        return Build(
            backend=self.name,
            library="ONNX Runtime",
            library_version=self._ort.__version__,
            provider=self._provider,
            device=None if self._on_cpu else self._gpu(),
            clocks=host_clocks(on_cpu=self._on_cpu),
        )

    def _gpu(self) -> Device:
        index = self.task.options.device or 0
        try:
            return driver.describe_device(index)
        except BackendUnavailable:  # ONNX Runtime does not need cuda-bindings.
            return Device(f"GPU {index}")

    def _times_convolutions(self, search: str | None = None) -> bool:
        """Return whether a cuDNN search times anything. From 1.20, EXHAUSTIVE is a heuristic."""
        search = search or self.task.options.provider_options.get(_CUDNN_SEARCH, "EXHAUSTIVE")
        return search == "EXHAUSTIVE" and major_minor(self._ort.__version__) < (1, 20)

    def build(self, samples: list[Tensors]) -> Build:
        task, pins = self.task, self.task.pins
        if pins and pins.timing_cache and _CACHE_NAME.fullmatch(pins.choices.get("file", "")):
            (task.folder / pins.choices["file"]).write_bytes(pins.timing_cache)
        session = OrtSession(self._ort, task, None if self._on_cpu else task.folder / "placement")
        # The TensorRT provider builds again for each shape that its engine does not cover.
        runner = SessionRunner(session, samples)
        for number in [0] if self._on_cpu else _one_of_each_shape(samples):
            runner.query(number)
        build, cuda = self._describe(), PROVIDERS["cuda"]
        if not self._on_cpu:
            nodes = executed_nodes(session)
            build.findings += check_placement(nodes, self._provider)
            build.tunes_at_build = self._provider == "tensorrt"
            convolves = any(one["provider"] == cuda and "Conv" in one["op_name"] for one in nodes)
            build.tunes_at_load = convolves and self._times_convolutions()
            cause = unbindable(session)
            del session, runner  # Each session has its own copy of the weights on the GPU.
            if self._choose_loop(build, samples, cause) and self._provider == "cuda":
                operators = {node["op_name"] for node in nodes}
                build.layers = launched_kernels(self._ort, task, samples[0], operators)
        elif cuda in self._ort.get_available_providers() and not task.options.provider:
            message = "This ran on the CPU, although ONNX Runtime has a CUDA provider."
            remedy = "Pass --provider cuda to use the GPU."
            build.findings.append(Finding("gpu-not-used", "info", message, remedy))
        return build

    def _choose_loop(self, build: Build, samples: list[Tensors], cause: str | None) -> bool:
        """Set the build's loop, and return whether it is the GPU's. `cause` may rule that out."""
        options = self.task.options
        loop = fill_loop(options)
        if options.cuda_graph is None and asks_for_graph(options):
            loop = structs.replace(loop, cuda_graph=True)
        if not cause:
            try:
                self.load(samples, structs.replace(loop, cuda_graph=False, streams=1)).query()
            except SteadyrtError as error:
                cause = str(error).rstrip(".")
        if cause:
            if given := options.given() & LOOP_OPTIONS:
                raise InputError(
                    f"{flags(given)} needs tensors that are bound to the GPU: {cause}."
                )
            message = f"The times are the host's, and include the copies: {cause}."
            remedy = "They cannot be compared with GPU compute times."
            build.findings.append(Finding("host-loop", "warning", message, remedy))
            return False
        build.loop, build.clocks = loop, clocks(loop)
        if loop.cuda_graph and major_minor(self._ort.__version__) < _FIRST_WITH_GRAPH_IDS:
            graph_failed(build, "It needs ONNX Runtime 1.18 or later.")
        elif loop.cuda_graph and self._provider == "tensorrt" and len(samples) > 1:
            graph_failed(build, "The TensorRT provider keeps one graph, so it takes one sample.")
        elif loop.cuda_graph:
            try:
                single = structs.replace(loop, streams=1)
                SessionGpuRunner(self._ort, self.task, samples, single).try_capture(build)
            except RunError as error:  # A session with nodes on the CPU does not open.
                graph_failed(build, str(error))
        return True

    def load(self, samples: list[Tensors], loop: Loop) -> Runner:
        if loop.transfers is not None:
            return SessionGpuRunner(self._ort, self.task, samples, loop)
        runner = SessionRunner(OrtSession(self._ort, self.task), samples)
        # The first query at each other shape tunes or builds, and that must not be timed.
        for number in () if self._on_cpu else _one_of_each_shape(samples)[1:]:
            runner.query(number)
        return runner

    def profile(self, sample: Tensors, config: LoopConfig) -> LayerTimes:
        return profile_layers(self._ort, self.task, sample, config)

    def survey(self, sample: Tensors) -> Survey:
        graph, given = OnnxGraph(self.task.model.path), self.task.options.provider_options
        dtypes, settings = graph.dtypes(), [Setting({"threads": 1}, CALL_LEVELS)]
        is_timed = self._provider == "cuda" and self._times_convolutions()
        if self._provider == "cuda":
            # DEFAULT times nothing either, but it is cuDNN's slow fallback.
            untimed = {"provider_options": given | {_CUDNN_SEARCH: "HEURISTIC"}}
            settings = [
                Setting({"deterministic": True}, CALL_LEVELS),
                *([Setting(untimed, ("process", "build"))] if is_timed else []),
                Setting({"optimization_level": 0}, ("call",)),
            ]
        if self._provider == "tensorrt":
            one_stream = {"provider_options": given | {"trt_auxiliary_streams": "0"}}
            settings = [Setting(one_stream, ("call", "concurrency"))]
            allowed = {"fp16": "fp16", "bf16": "bf16", "int8": "quantised"}
            enabled = {key for key, value in given.items() if is_true(value)}
            dtypes |= {dtype for name, dtype in allowed.items() if f"trt_{name}_enable" in enabled}
        if not self._on_cpu and given.get("use_tf32") != "0":
            dtypes.add("tf32")
        precision = narrowest_precision(dtypes)
        hazards = scan_onnx(graph, self._provider, times_convolutions=is_timed)
        return Survey(precision, hazards, settings, "threads", "bisection", flow=graph.flow())

    def probe(self, expose: list[str] | None = None) -> OrtSession:
        return OrtSession(self._ort, self.task, expose=expose)

    def info(self) -> BackendInfo:
        build = self._describe()
        defaults: dict[str, Any] = {"provider": self._provider, "optimization_level": 3}
        grid: dict[str, list[Any]] = {}
        if self._on_cpu:
            defaults["threads"] = usual = usual_threads()
            counts = {1, max(usual // 4, 1), max(usual // 2, 1), usual}
            grid = {"threads": sorted(counts), "optimization_level": [2, 3]}
        elif self._provider == "cuda" and _CUDNN_SEARCH not in self.task.options.provider_options:
            # DEFAULT is cuDNN's fallback, which is several times slower than either.
            untimed = [s for s in ("HEURISTIC", "EXHAUSTIVE") if not self._times_convolutions(s)]
            grid = {f"provider_options.{_CUDNN_SEARCH}": untimed}
        unnamed = build.device and not build.device.compute_capability
        refusal = "A lock has to name its GPU, which needs cuda-bindings: pip install cuda-bindings"
        return BackendInfo(build, defaults, grid, refusal if unnamed else None)

    def pinned(self) -> Pinned:
        for path in self.task.folder.iterdir():
            if _CACHE_NAME.fullmatch(path.name):
                pins = Pins("the provider's timing cache", {"file": path.name}, path.read_bytes())
                given = self.task.pins
                grew = given and has_new_entries(given.timing_cache, pins.timing_cache)
                return Pinned(pins, ["the timing cache grew"] if grew else [])
        return Pinned(Pins(), [])

    def load_for_application(self, samples: list[Tensors]) -> LoadedModel:
        session = self.probe()
        return LoadedModel("session", session.handle, [session.run(sample) for sample in samples])

    def export(self, folder: Path, model_files: list[Path], probe: Tensors) -> Exported:
        model, *weights = model_files
        copies = {folder / one.relative_to(model.parent): one for one in weights}
        caches = (one for one in self.task.folder.iterdir() if _CACHE_NAME.fullmatch(one.name))
        copies |= {folder / one.name: one for one in caches} | {folder / "model.onnx": model}
        for copy, original in copies.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, copy)
        described = json.dumps(describe_session(self._ort, self.task), indent=2)
        (folder / "session.json").write_text(f"{described}\n")
        return Exported("onnxruntime", {}, probe)


def _one_of_each_shape(samples: list[Tensors]) -> list[int]:
    shapes = [tuple(array.shape for array in sample.values()) for sample in samples]
    return sorted({shape: number for number, shape in reversed(list(enumerate(shapes)))}.values())
