"""The PyTorch backend. The package's other modules import torch, so they are imported late."""

import gc
import json
import shutil
from contextlib import ExitStack
from copy import copy
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

from msgspec import structs

from steadyrt.backends.cuda import driver
from steadyrt.backends.cuda.driver import has_gpu
from steadyrt.backends.cuda.loop import clocks, fill_loop
from steadyrt.backends.host_loop import host_clocks
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.pinning import (
    BackendInfo,
    Exported,
    Exporting,
    LoadedModel,
    Pinned,
    Pinning,
    TacticRecorder,
)
from steadyrt.backends.probing import Probe, Probing, Survey
from steadyrt.backends.protocol import (
    BuildTask,
    LayerTimes,
    LayerTiming,
)
from steadyrt.backends.registry import gpu_not_used
from steadyrt.backends.shape_ranges import ShapeRange, given_ranges, with_ranges
from steadyrt.backends.torch.inductor import hooks
from steadyrt.backends.torch.process import (
    GPU_OPTIONS,
    INDUCTOR_FOLDER,
    choose_device,
    configure,
    import_torch,
)
from steadyrt.backends.trials import ProfiledCall, TrialBuild, TrialBuilding, TrialPlan
from steadyrt.errors import InputError
from steadyrt.formats.builds.torch_trace import common_layers
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.records.build import Build, Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.finding import first_names
from steadyrt.records.lock import INDUCTOR, Pins
from steadyrt.records.options import RANGE_OPTIONS
from steadyrt.records.tuning import Site

if TYPE_CHECKING:
    from steadyrt.backends.torch.compiler import Compiler
    from steadyrt.backends.torch.program import Program
    from steadyrt.backends.torch.runner import ProgramRunner

_TESTED_WITH_LOCKS = "2.11 to 2.14"
_CHANGED_ARGUMENTS_FILE = "changed-arguments.json"


class Torch(LayerTiming, Probing, Pinning, TrialBuilding, Exporting):
    OPTIONS = frozenset(
        {"provider", "threads", "compile", "aot", "deterministic", *GPU_OPTIONS, *RANGE_OPTIONS}
    )
    MODEL_KINDS = frozenset({"pt2", "factory"})

    def __init__(self, name: str, task: BuildTask) -> None:
        super().__init__(name, task)
        if task.options.aot and not task.options.compile:
            raise InputError("--aot needs --compile default or --compile max-autotune.")
        if task.options.aot and task.profiling:
            raise InputError("The layers of an AOTInductor package cannot be timed. Drop --aot.")
        self._torch = import_torch(task)
        self._version = str(self._torch.__version__)
        self._device = choose_device(self._torch, task.options)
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
    def _model(self) -> "Program":
        """The loaded model. It becomes `_program` when it is compiled."""
        from steadyrt.backends.torch import identity, internals, loading

        task = self.task
        # A factory may call torch.compile itself.
        if task.pinning and not self._missing_interfaces:
            self._hooks = hooks.pin_inductor(self._recorder, self._key_format, task.graph_timing)
        configure(self._torch, task.options)
        program = loading.load_program(task.model, self._device, task.folder / INDUCTOR_FOLDER)
        self._torch.set_grad_enabled(False)
        if task.pinning and task.model.factory:
            self._identity = program.tensor_digests | identity.numbers_digest(program.model)
            self._identity["code"] = identity.forward_digest(internals.uncompiled(program.model))
            self._check_identity()
        if task.is_reference:
            program.call = internals.with_fp32_products(program.model)
        program.is_packaged = task.options.aot
        return program

    @cached_property
    def _program(self) -> "Program":
        self._compiler.compile(self._model, self.task.folder)
        return self._model

    @cached_property
    def _ranges(self) -> dict[str, ShapeRange]:
        # The specs copy every example, which a run without a range does not need.
        has_range = self.task.options.given() & RANGE_OPTIONS
        return given_ranges(self.task.options, self._model.specs()) if has_range else {}

    @cached_property
    def _compiler(self) -> "Compiler":
        from steadyrt.backends.torch.compiler import Compiler

        return Compiler(self.task, self._ranges)

    def _check_identity(self) -> None:
        """Refuse a changed model. Each device has its own digests, since rounding may differ."""
        locked = self.task.pins.model_digests if self.task.pins else {}
        names = {name for name, _ in locked.items() ^ self._identity.items()}
        if locked and names:
            raise InputError(
                f"The lock is for another model: {self.task.model.name} has changed in its "
                f"{first_names(sorted(names))}. If that is intended, run steadyrt lock with "
                "--update. A factory must give the same values in every process."
            )

    def inputs(self, declared: list[TensorSpec] | None) -> list[TensorSpec]:
        return with_ranges(self._model.specs(), self._ranges)

    def _describe(self) -> Build:
        build = Build(backend=self.name, library="PyTorch", library_version=self._version)
        if self._on_gpu:
            build.device = driver.describe_device(self._device.index)
            build.loop = fill_loop(self.task.options)
        build.clocks = clocks(build.loop) if self._on_gpu else host_clocks(on_cpu=True)
        build.weights_sha256 = self._model.weights_sha256()
        return build

    def build(self, samples: list[Tensors]) -> Build:
        options, torch, build = self.task.options, self._torch, self._describe()
        # The compiler's garbage occupies GPU memory.
        gc.enable()
        if self.task.graph_timing:
            from steadyrt.backends.torch.inductor.graph_timer import use_side_stream

            use_side_stream()
        start = perf_counter()
        self._compiler.package(self._model, samples, self.task.folder)
        runner = self.load(samples, structs.replace(build.loop, streams=1))
        runner.query()
        build.mode = "eager"
        if self._program.is_compiled:
            build.build_s = perf_counter() - start
            build.tunes_at_build = self._on_gpu or options.compile != "default"
            build.mode = f"{'AOT' if options.aot else ''}Inductor {options.compile or ''}".strip()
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
        return self._model.threads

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
        if not self._model.is_compiled or self._missing_interfaces:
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
                compiled = self._compiler.compile(self._model, self.task.folder, own_backend=True)
                self._program = program = self._model
                module = program.call = LockedModule(program)
                outputs = [self.probe().run(sample) for sample in samples]
            finally:
                self._hooks.close()
        if compiled:
            compiled.sealed = True
        return LoadedModel("module", module, outputs)

    def export(self, folder: Path, model_files: list[Path], probe: Tensors) -> Exported:
        from steadyrt.backends.torch.package import PACKAGE_FILE, process_settings

        shutil.copyfile(self.task.folder / PACKAGE_FILE, folder / PACKAGE_FILE)
        inputs = {name: probe[name] for name in self._model.examples}
        return Exported("torch", process_settings(self._model), inputs)

    def sites(self, build: Build, samples: list[Tensors]) -> list[Site]:
        from steadyrt.backends.torch.inductor.settings import settings_site
        from steadyrt.backends.torch.inductor.sites import list_sites

        if not self.task.options.compile:
            return []
        _, wrappers = self._compile_again(self.task.pins, build, samples)
        sites = list_sites(self._recorder, wrappers)
        has_settings = sites and self._on_gpu and not self.task.options.aot
        return [settings_site(self._recorder, sites), *sites] if has_settings else sites

    def build_trial(self, plan: TrialPlan, build: Build, samples: list[Tensors]) -> TrialBuild:
        from steadyrt.backends.torch.inductor.sites import list_neighbours, profiled_calls

        runner, wrappers = self._compile_again(plan.pins, build, samples)
        recorder = self._recorder

        def profile(config: LoopConfig) -> list[ProfiledCall]:
            # On the CPU, the profiler misses the generated kernels.
            layers = common_layers(runner.trace(config)) if self._on_gpu else []
            return profiled_calls(recorder, wrappers, layers)

        return TrialBuild(runner, self.pinned().pins, profile, list_neighbours(recorder))

    def _compile_again(
        self, pins: Pins | None, build: Build, samples: list[Tensors]
    ) -> tuple["ProgramRunner", list[str]]:
        """Return a runner for a new build of the loaded model, and that build's wrappers."""
        program = copy(self._model)
        self._hooks.close()
        self._recorder = TacticRecorder(pins)
        in_graphs = bool(build.loop.cuda_graph)
        self._hooks = hooks.pin_inductor(self._recorder, self._key_format, in_graphs)
        with self._compiler.again(program, samples) as wrappers:
            (runner := self._runner(program, samples, build.loop)).query()
        return runner, wrappers
