"""The PyTorch backend. The package's other modules import torch, so they are imported late."""

import gc
import json
import os
import random
from contextlib import ExitStack
from copy import copy
from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import structs

from steadyrt.backends.cuda import driver
from steadyrt.backends.cuda.driver import has_gpu
from steadyrt.backends.cuda.loop import clocks, fill_loop
from steadyrt.backends.host_loop import host_clocks
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.pinning import BackendInfo, LoadedModel, Pinned, Pinning, TacticRecorder
from steadyrt.backends.probing import Probe, Probing, Survey
from steadyrt.backends.protocol import (
    BackendUnavailable,
    BuildTask,
    LayerTimes,
    LayerTiming,
    NotInstalled,
)
from steadyrt.backends.registry import gpu_not_used
from steadyrt.backends.torch.inductor import hooks
from steadyrt.backends.trials import TrialBuild, TrialBuilding
from steadyrt.errors import InputError, RunError
from steadyrt.formats.builds.torch_trace import common_layers
from steadyrt.formats.numbers import major_minor
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.records.build import Build, Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.finding import first_names
from steadyrt.records.lock import INDUCTOR, Pins
from steadyrt.records.options import LOOP_OPTIONS, Options, flags
from steadyrt.records.tuning import Site

if TYPE_CHECKING:
    from steadyrt.backends.torch.program import Program
    from steadyrt.backends.torch.runner import ProgramRunner

_OLDEST = (2, 6)
_TESTED_WITH_LOCKS = "2.11 to 2.16"
_GPU_OPTIONS = {"device", "cudnn_benchmark", "no_tf32", *LOOP_OPTIONS}
# Graphs are left to --cuda-graph, which captures eager and compiled models alike.
_MODES = {"default": "default", "max-autotune": "max-autotune-no-cudagraphs"}
_INDUCTOR_FOLDER, _TRIALS_FOLDER = "inductor", "trials"
_CHANGED_ARGUMENTS_FILE = "changed-arguments.json"


class Torch(LayerTiming, Probing, Pinning, TrialBuilding):
    OPTIONS = frozenset({"provider", "threads", "compile", "deterministic", *_GPU_OPTIONS})
    MODEL_KINDS = frozenset({"pt2", "factory"})

    def __init__(self, name: str, task: BuildTask) -> None:
        super().__init__(name, task)
        self._torch = _import_torch(task)
        self._version = str(self._torch.__version__)
        self._device = _choose_device(self._torch, task.options)
        self._on_gpu = self._device.type == "cuda"
        if self._on_gpu:
            driver.use_device(self._device.index)
            self._torch.cuda.set_device(self._device)
        self._recorder, self._hooks = TacticRecorder(task.pins), ExitStack()
        self._key_format = task.pins.key_format if task.pins else Pins().key_format
        self._identity: dict[str, str] = {}

    @cached_property
    def _missing_interfaces(self) -> list[str]:
        return hooks.missing_interfaces()

    @cached_property
    def _program(self) -> "Program":
        from steadyrt.backends.torch import identity, internals, loading

        task = self.task
        # A factory may call torch.compile itself.
        if task.pinning and not self._missing_interfaces:
            self._hooks = hooks.pin_inductor(self._recorder, self._key_format)
        _configure(self._torch, task.options)
        program = loading.load_program(task.model, self._device, task.folder / _INDUCTOR_FOLDER)
        self._torch.set_grad_enabled(False)
        if task.pinning and task.model.factory:
            self._identity = program.tensor_digests | identity.numbers_digest(program.model)
            self._identity["code"] = identity.forward_digest(internals.uncompiled(program.model))
            self._check_identity()
        if task.is_reference:
            program.call = internals.with_fp32_products(program.model)
        elif mode := task.options.compile:
            program.call = self._torch.compile(program.model, mode=_MODES[mode], dynamic=False)
        return program

    def _check_identity(self) -> None:
        """Refuse a changed model. Each device has its own digests, since rounding may differ."""
        locked = self.task.pins.model_digests if self.task.pins else {}
        names = {name for name, _ in locked.items() ^ self._identity.items()}
        if locked and names:
            raise InputError(
                f"The lock is for another model: {self.task.model.name} has changed in its "
                f"{first_names(sorted(names))}. Lock it again, with --replace. A factory must "
                "give the same values in every process."
            )

    def inputs(self, declared: list[TensorSpec] | None) -> list[TensorSpec]:
        return self._program.specs()

    def _describe(self) -> Build:
        build = Build(backend=self.name, library="PyTorch", library_version=self._version)
        if self._on_gpu:
            build.device = driver.describe_device(self._device.index)
            build.loop = fill_loop(self.task.options)
        build.clocks = clocks(build.loop) if self._on_gpu else host_clocks(on_cpu=True)
        build.weights_sha256 = self._program.weights_sha256()
        return build

    def build(self, samples: list[Tensors]) -> Build:
        options, torch, build = self.task.options, self._torch, self._describe()
        # The compiler's garbage occupies GPU memory.
        gc.enable()
        start = perf_counter()
        runner = self.load(samples, structs.replace(build.loop, streams=1))
        runner.query()
        build.mode = "eager"
        if self._program.is_compiled:
            build.build_s = perf_counter() - start
            build.tunes_at_build = self._on_gpu or options.compile != "default"
            build.mode = f"Inductor {options.compile or ''}".strip()
        if changed := runner.changed_arguments():
            (self.task.folder / _CHANGED_ARGUMENTS_FILE).write_text(json.dumps(changed))
            runner = self.load(samples, structs.replace(build.loop, streams=1))
        build.memory_bytes, build.layers = runner.working_memory(), runner.kernels()
        operators = [layer.name.rpartition("/")[2] for layer in build.layers or []]
        may_convolve = not operators or any("conv" in name for name in operators)
        build.tunes_at_load = self._on_gpu and may_convolve and bool(torch.backends.cudnn.benchmark)
        if build.tunes_at_load:
            build.mode += ", cuDNN autotuning"
        if runner.gpu:
            runner.gpu.try_capture(build)
        elif not options.provider and has_gpu():
            remedy = "Install a PyTorch that can use it. If you mean the CPU, pass --provider cpu."
            build.findings.append(gpu_not_used(remedy))
        return build

    def load(self, samples: list[Tensors], loop: Loop) -> "ProgramRunner":
        return self._runner(self._program, samples, loop)

    def _runner(self, program: "Program", samples: list[Tensors], loop: Loop) -> "ProgramRunner":
        from steadyrt.backends.torch.runner import ProgramRunner

        file = self.task.folder / _CHANGED_ARGUMENTS_FILE
        changed = json.loads(file.read_text()) if file.exists() else []
        runner = ProgramRunner(program, samples, loop, changed)
        # The first query at each other shape compiles or tunes, and that must not be timed.
        for sample in range(1, len(samples)):
            runner.query(sample)
        return runner

    def profile(self, sample: Tensors, config: LoopConfig) -> LayerTimes:
        runner = self.load([sample], fill_loop(self.task.options))
        runner.query()
        return runner.profile(config)

    def survey(self, sample: Tensors) -> Survey:
        from steadyrt.backends.torch.probe import survey_program

        return survey_program(self._program, sample)

    def threads(self) -> int:
        """Return the threads in use. A factory may have overridden --threads."""
        return self._program.threads

    def probe(self, expose: list[str] | None = None) -> Probe:
        from steadyrt.backends.torch.probe import ProgramProbe

        return ProgramProbe(self._program)

    def info(self) -> BackendInfo:
        defaults, refusal = {"provider": self._device.type}, None
        if not self._on_gpu:
            defaults["threads"] = self._torch.get_num_threads()
        if self.task.options.compile and (missing := self._missing_interfaces):
            refusal = (
                f"steadyrt cannot lock Inductor's choices in PyTorch {self._version}, which lacks "
                f"or has changed {first_names(missing)}. Use PyTorch {_TESTED_WITH_LOCKS}, or lock "
                "without --compile."
            )
        return BackendInfo(self._describe(), defaults, {}, refusal, tuning_refusal=None)

    def pinned(self) -> Pinned:
        if not self._program.is_compiled or self._missing_interfaces:
            return Pinned(Pins(model_digests=self._identity), [])
        recorder = self._recorder
        pins = Pins(
            INDUCTOR,
            recorder.choices,
            candidates_ms=recorder.candidates_ms,
            key_format=self._key_format,
            model_digests=self._identity,
        )
        return Pinned(pins, recorder.misses, recorder.timed)

    def load_for_application(self, samples: list[Tensors]) -> LoadedModel:
        from steadyrt.backends.torch.locked_module import LockedModule, restore_random_state

        with restore_random_state():
            try:
                program, mode = self._program, self.task.options.compile
                module = program.call = LockedModule(program, mode and _MODES[mode])
                outputs = [self.probe().run(sample) for sample in samples]
            finally:
                self._hooks.close()
        module.sealed = True
        return LoadedModel("module", module, outputs)

    def sites(self, build: Build, samples: list[Tensors]) -> list[Site]:
        from steadyrt.backends.torch.inductor.sites import list_sites

        if not self.task.options.compile:
            return []
        _, wrappers = self._compile_again(self.task.pins, build, samples)
        return list_sites(self._recorder, wrappers)

    def build_trial(self, pins: Pins, build: Build, samples: list[Tensors]) -> TrialBuild:
        from steadyrt.backends.torch.inductor.sites import times_by_key

        (runner, wrappers), recorder = self._compile_again(pins, build, samples), self._recorder

        def profile(config: LoopConfig) -> dict[str, float]:
            # On the CPU, the profiler misses the generated kernels.
            layers = common_layers(runner.trace(config)) if self._on_gpu else []
            return times_by_key(recorder, wrappers, layers)

        return TrialBuild(runner, self.pinned().pins, profile)

    def _compile_again(
        self, pins: Pins | None, build: Build, samples: list[Tensors]
    ) -> tuple["ProgramRunner", list[str]]:
        """Return a runner for a new build of the loaded model, and that build's wrappers."""
        from steadyrt.backends.torch.inductor import recompiling

        program, mode = copy(self._program), _MODES[self.task.options.compile or "default"]
        self._hooks.close()
        self._recorder = TacticRecorder(pins)
        self._hooks = hooks.pin_inductor(self._recorder, self._key_format)
        with recompiling.without_earlier_choices(self.task.folder / _TRIALS_FOLDER) as wrappers:
            program.call = recompiling.compile_again(program.model, mode)
            (runner := self._runner(program, samples, build.loop)).query()
        if not wrappers:
            raise RunError("PyTorch did not compile the model again.")
        return runner, wrappers


def _import_torch(task: BuildTask) -> Any:
    """Import PyTorch, with caches in the task's folder. It reads the variables on import."""
    cache = task.folder / _INDUCTOR_FOLDER
    os.environ |= {
        "TORCHINDUCTOR_CACHE_DIR": str(cache),
        "TRITON_CACHE_DIR": str((task.kernel_cache or task.folder) / "triton"),
        "TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE": "0",
        "TORCHINDUCTOR_AUTOTUNE_REMOTE_CACHE": "0",
        "TORCHINDUCTOR_BUNDLED_AUTOTUNE_REMOTE_CACHE": "0",
        "TORCHINDUCTOR_AUTOGRAD_REMOTE_CACHE": "0",
        # A bundled kernel that began with one configuration ignores its saved best one on load
        # and is tuned again, which would make every run another build.
        "TORCHINDUCTOR_BUNDLE_TRITON_INTO_FX_GRAPH_CACHE": "0",
    }
    if task.options.deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    if task.profiling:
        os.environ["TORCHINDUCTOR_CPP_ENABLE_KERNEL_PROFILE"] = "1"
    if any(cache.glob("fxgraph/*")) and not task.for_application:
        # A run only loads, and a pool of compilers would start up beside its first queries.
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    try:
        import torch
    except ImportError as error:
        raise NotInstalled(
            f"PyTorch cannot be imported ({error}). Install it with: pip install torch"
        ) from error
    if major_minor(torch.__version__) < _OLDEST:
        raise BackendUnavailable(
            f"PyTorch {torch.__version__} is too old: steadyrt needs 2.6 and later."
        )
    return torch


def _choose_device(torch: Any, options: Options) -> Any:
    has_cuda = torch.cuda.is_available()
    if options.provider == "tensorrt":
        raise InputError("With PyTorch, --provider is cpu or cuda.")
    on_gpu = has_cuda if options.provider is None else options.provider == "cuda"
    why = "sees no GPU" if torch.version.cuda else "was built without CUDA"
    if on_gpu and not has_cuda:
        raise BackendUnavailable(
            f"PyTorch {torch.__version__} {why}, so --provider cuda cannot work."
        )
    if not on_gpu and (unused := options.given() & _GPU_OPTIONS):
        cause = "--provider cpu was given" if options.provider else f"this PyTorch {why}"
        raise BackendUnavailable(f"With PyTorch, {flags(unused)} needs a GPU, and {cause}.")
    return torch.device("cuda", options.device or 0) if on_gpu else torch.device("cpu")


def _configure(torch: Any, options: Options) -> None:
    """Apply the options. The user's factory runs afterwards, and may override them."""
    # A factory's random weights have to be the same in every process.
    random.seed(options.seed)
    np.random.seed(options.seed % 2**32)
    torch.manual_seed(options.seed % 2**64)
    torch.backends.cudnn.benchmark = options.cudnn_benchmark
    if options.deterministic:
        torch.use_deterministic_algorithms(True)
    if options.threads:
        torch.set_num_threads(options.threads)
    if options.no_tf32:
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
