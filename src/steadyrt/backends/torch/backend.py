"""The PyTorch backend. Those of the package's modules that import torch are imported late."""

import gc
import json
from contextlib import ExitStack
from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING

from msgspec import structs

from steadyrt.backends.cuda import driver
from steadyrt.backends.cuda.loop import clocks, fill_loop
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.pinning import BackendInfo, LoadedModel, Pinned, TacticRecorder
from steadyrt.backends.probing import Survey
from steadyrt.backends.protocol import LayerTimes, Task
from steadyrt.backends.torch.library import (
    GPU_OPTIONS,
    choose_device,
    configure,
    import_torch,
    inductor_folder,
)
from steadyrt.backends.torch.wrappers import is_compiled
from steadyrt.errors import InputError
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.records.build import Build, Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.lock import OF_MODEL, Pins

if TYPE_CHECKING:
    from steadyrt.backends.torch.probe import ProgramProbe
    from steadyrt.backends.torch.program import Program
    from steadyrt.backends.torch.runner import ProgramRunner

# Graphs are left to --cuda-graph, which captures eager and compiled models alike.
_MODES = {"default": "default", "max-autotune": "max-autotune-no-cudagraphs"}
_NAMED = 5
_CHANGED_ARGUMENTS_FILE = "changed-arguments.json"


class Torch:
    OPTIONS = frozenset({"provider", "threads", "compile", "deterministic", *GPU_OPTIONS})
    MODEL_KINDS = frozenset({"pt2", "factory"})

    def __init__(self, name: str, task: Task) -> None:
        self._name, self._task = name, task
        self._torch = import_torch(task)
        self._device = choose_device(self._torch, task)
        self._on_gpu = self._device.type == "cuda"
        if self._on_gpu:
            driver.use_device(self._device.index)
            self._torch.cuda.set_device(self._device)
        self._ledger, self._hooks = TacticRecorder(task.pins), ExitStack()
        self._identity: dict[str, str] = {}

    @cached_property
    def _program(self) -> "Program":
        from steadyrt.backends.torch.forward_code import forward_digest
        from steadyrt.backends.torch.identity import numbers_digest
        from steadyrt.backends.torch.internals import can_pin_inductor, pin_inductor, uncompiled
        from steadyrt.backends.torch.loading import load_program

        if self._task.pinning and can_pin_inductor():
            self._hooks = pin_inductor(self._ledger)
        configure(self._torch, self._task)
        program = load_program(self._task.model, self._device)
        self._torch.set_grad_enabled(False)
        if self._task.pinning and self._task.model.factory:
            self._identity = program.held | numbers_digest(program.model)
            self._identity["code"] = forward_digest(uncompiled(program.model))
            self._check_identity()
        if mode := self._task.options.compile:
            program.call = self._torch.compile(program.model, mode=_MODES[mode], dynamic=False)
        return program

    def _check_identity(self) -> None:
        """Each device's entry has its own, since a computed buffer may be rounded otherwise."""
        locked = self._task.pins.model_digests() if self._task.pins else {}
        names = {name for name, _ in locked.items() ^ self._identity.items()}
        if locked and names:
            raise InputError(
                f"The lock is for another model: {self._task.model.name} has changed in its "
                f"{', '.join(sorted(names)[:_NAMED])}. Lock it again, with --replace. A factory "
                "must give the same values in every process."
            )

    def inputs(self, declared: list[TensorSpec] | None) -> list[TensorSpec]:
        return self._program.specs()

    def _unbuilt(self) -> Build:
        version = str(self._torch.__version__)
        build = Build(backend=self._name, library="PyTorch", library_version=version)
        build.clocks = dict.fromkeys(("latency_ms", "throughput_qps", "compute_ms"), "host")
        if self._on_gpu:
            build.device = driver.describe_device(self._device.index)
            build.loop = fill_loop(self._task.options)
            build.clocks = clocks(build.loop)
        build.weights_sha256 = self._program.weights_sha256()
        return build

    def build(self, samples: list[Tensors]) -> Build:
        options, torch, build = self._task.options, self._torch, self._unbuilt()
        # The compiler's garbage holds GPU memory.
        gc.enable()
        start = perf_counter()
        runner = self.load(samples, structs.replace(build.loop, streams=1))
        runner.query()
        if runner.is_compiled:
            build.build_s = perf_counter() - start
            build.tunes_at_build = self._on_gpu or options.compile != "default"
        if changed := runner.changed_arguments():
            (self._task.folder / _CHANGED_ARGUMENTS_FILE).write_text(json.dumps(changed))
            runner = self.load(samples, structs.replace(build.loop, streams=1))
        build.memory_bytes, build.layers = runner.working_memory(), runner.kernels()
        operators = [layer.name.rpartition("/")[2] for layer in build.layers or []]
        may_convolve = not operators or any("conv" in name for name in operators)
        build.tunes_at_load = self._on_gpu and may_convolve and bool(torch.backends.cudnn.benchmark)
        build.mode = f"Inductor {options.compile or ''}".strip() if runner.is_compiled else "eager"
        if build.tunes_at_load:
            build.mode += ", cuDNN autotuning"
        if runner.gpu:
            runner.gpu.try_capture(build)
        return build

    def load(self, samples: list[Tensors], loop: Loop) -> "ProgramRunner":
        from steadyrt.backends.torch.runner import ProgramRunner

        file = self._task.folder / _CHANGED_ARGUMENTS_FILE
        changed = json.loads(file.read_text()) if file.exists() else []
        runner = ProgramRunner(self._program, samples, loop, inductor_folder(self._task), changed)
        # Each further shape is compiled or tuned on first sight, which must not be timed.
        for sample in range(1, len(samples)):
            runner.query(sample)
        return runner

    def profile(self, sample: Tensors, pace: LoopConfig) -> LayerTimes:
        runner = self.load([sample], fill_loop(self._task.options))
        runner.query()
        return runner.profile(pace)

    def survey(self, sample: Tensors) -> Survey:
        from steadyrt.backends.torch.probe import survey_program

        return survey_program(self._program, sample, inductor_folder(self._task))

    def threads(self) -> int:
        """A factory may have overruled --threads."""
        return self._program.threads

    def probe(self, expose: list[str] | None = None) -> "ProgramProbe":
        from steadyrt.backends.torch.probe import ProgramProbe

        return ProgramProbe(self._program, inductor_folder(self._task))

    def outlook(self) -> BackendInfo:
        from steadyrt.backends.torch.internals import PINNED_VERSIONS, can_pin_inductor

        settled, refusal = {"provider": self._device.type}, None
        if not self._on_gpu:
            settled["threads"] = self._torch.get_num_threads()
        if self._task.options.compile and not can_pin_inductor():
            low, high = (".".join(map(str, version)) for version in PINNED_VERSIONS)
            refusal = (
                f"steadyrt pins Inductor's choices in PyTorch {low} to {high}, and this is "
                f"{self._torch.__version__}. Use one of those, or lock without --compile."
            )
        return BackendInfo(self._unbuilt(), settled, {}, refusal)

    def pinned(self) -> Pinned:
        from steadyrt.backends.torch.internals import can_pin_inductor

        model = {OF_MODEL + name: digest for name, digest in self._identity.items()}
        if not (is_compiled(inductor_folder(self._task)) and can_pin_inductor()):
            return Pinned(Pins(choices=model), [])
        ledger = self._ledger
        pins = Pins("Inductor's choices", model | ledger.choices)
        return Pinned(pins, ledger.misses, ledger.timed)

    def hand_over(self, samples: list[Tensors]) -> LoadedModel:
        from steadyrt.backends.torch.handover import LockedModule, own_random_state

        with own_random_state():
            try:
                program, mode = self._program, self._task.options.compile
                module = program.call = LockedModule(program, mode and _MODES[mode])
                outputs = [self.probe().run(sample) for sample in samples]
            finally:
                self._hooks.close()
        module.sealed = True
        return LoadedModel("module", module, outputs)
