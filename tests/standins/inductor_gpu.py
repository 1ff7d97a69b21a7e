"""Runs the real Inductor's max-autotune for an H100, on a machine without a GPU.

Tracing, lowering, scheduling and the generated code are real. The tensors are fake, nothing is
compiled or launched, and each time is a random number. As on the real device, a template that needs
too much shared memory fails to compile.

`install` changes PyTorch for good, so tests call it in a process of its own.
"""

import ctypes
import hashlib
import math
import multiprocessing
import os
import random
import re
import sys
import tempfile
from collections import Counter
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import torch
from torch._dynamo.device_interface import CudaInterface
from torch._inductor import config, scheduler, select_algorithm, utils
from torch._inductor.codegen.triton import TritonScheduling
from torch._inductor.compile_fx import compile_fx
from torch._inductor.graph import GraphLowering
from torch._inductor.runtime import triton_helpers
from torch._inductor.runtime.benchmarking import benchmarker
from torch._inductor.runtime.triton_heuristics import CachingAutotuner
from torch._subclasses import fake_tensor
from torch.utils import _triton

from steadyrt.backends.pinning import TacticRecorder
from steadyrt.backends.torch.inductor import sites
from steadyrt.backends.torch.inductor.caches import without_earlier_choices
from steadyrt.backends.torch.inductor.hooks import pin_inductor
from steadyrt.backends.torch.kernels import wrapper_calls
from steadyrt.backends.trials import ProfiledCall
from steadyrt.formats.builds.torch_trace import numbered
from steadyrt.records.layers import Layer
from steadyrt.records.lock import INDUCTOR, Pins
from steadyrt.records.tuning import Site, SiteChoice

_CUDA, _META = 1, 14
H100 = SimpleNamespace(
    name="NVIDIA H100",
    gcnArchName="NVIDIA H100",
    major=9,
    minor=0,
    multi_processor_count=132,
    total_memory=80 * 2**30,
    L2_cache_size=50 * 2**20,
    regs_per_multiprocessor=65536,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    warp_size=32,
    shared_memory_per_block=49152,
    shared_memory_per_block_optin=232448,
    shared_memory_per_multiprocessor=233472,
)


class Built(NamedTuple):
    kernels: list[str]
    """Each call of a query. A Triton kernel has its name, source and configuration."""
    pins: Pins
    misses: list[str]
    timed: int
    sites: list[Site]
    calls: list[ProfiledCall]
    """As if each took 1 ms."""
    neighbours: dict[str, list[SiteChoice]]
    templates: int
    """How many Inductor generated."""


class Launcher:
    n_regs = n_spills = shared = 0
    cache_hash, store_cubin, kernel = "", False, SimpleNamespace(hash="00" * 32)

    def __init__(self, config):
        self.config = config

    def make_launcher(self):
        return self

    def __call__(self, *_, **__):
        pass


def _returns(value):
    return lambda *_, **__: value


def _invent_device():
    # Indexing a tensor sets its device. Let CUDA do that as the meta device does: not at all.
    c10 = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libc10.so"))
    guards = (ctypes.c_void_p * 15).in_dll(c10, "_ZN3c104impl26device_guard_impl_registryE")
    guards[_CUDA] = guards[_META]
    fake_tensor.FakeTensorMode.avoid_device_init = True
    answers = {"is_available": True, "device_count": 1, "current_device": 0, "synchronize": None}
    answers |= {"get_device_properties": H100, "get_device_capability": (9, 0), "_lazy_init": None}
    answers |= {"get_rng_state": torch.zeros(1), "set_rng_state": None}
    answers |= {"_exchange_device": 0, "_maybe_exchange_device": 0, "is_bf16_supported": True}
    answers |= {"exchange_device": 0, "maybe_exchange_device": 0, "_get_stream": 0}
    answers |= {"is_current_stream_capturing": False}
    for name, value in answers.items():
        setattr(torch.cuda, name, _returns(value))
        for owner in (CudaInterface, CudaInterface.Worker):
            setattr(owner, name, staticmethod(_returns(value)))
    torch.version.cuda, torch._C._cuda_getCurrentRawStream = "13.0", _returns(0)
    torch.accelerator.is_available = _returns(False)
    fake_tensor.init_gpu_context = triton_helpers.set_driver_to_gpu = _returns(None)
    _triton.triton_backend = _returns(SimpleNamespace(hash=_returns("")))
    _triton.has_triton.cache_clear()
    for module in (utils, scheduler):
        module.get_gpu_dram_gbps, module.get_device_tflops = _returns(3000), _returns(800)

    def attention(query, key, value, attn_mask=None, dropout_p=0.0, scale=None, **_):
        return torch.ops.aten._scaled_dot_product_flash_attention(query, key, value, scale=scale)[0]

    torch.nn.functional.scaled_dot_product_attention = attention
    # These two would run kernels.
    config.joint_graph_constant_folding = config.max_autotune_report_choices_stats = False
    config.compile_threads, config.fx_graph_cache = 1, False
    torch._functorch.config.enable_autograd_cache = False


def _needs_too_much_memory(choice):
    sizes = {name: int(size) for name, size in re.findall(r"(\w+)=(\d+)", choice.description)}
    tile = sizes.get("BLOCK_K", 0) * (sizes.get("BLOCK_M", 0) + sizes.get("BLOCK_N", 0))
    return 2 * tile * sizes.get("num_stages", 0) > H100.shared_memory_per_block_optin


def _invent_times():
    def precompile(choice):
        if _needs_too_much_memory(choice):
            raise RuntimeError("out of resource: shared memory")

    def time_choice(_, choice, __):
        is_library = isinstance(choice, select_algorithm.ExternKernelCaller)
        # Rounded as a timer does, so that there are ties.
        time_ms = round(benchmarker.benchmark_gpu(None) - 0.4 * is_library, 1)
        return math.inf if _needs_too_much_memory(choice) else time_ms

    def time_trial(_, module, *__, **___):
        is_fused = ".template(" in Path(module.__file__).read_text()
        return benchmarker.benchmark_gpu(None) * (0.9 if is_fused else 0.5), module.__file__

    def compile_trial(*args, original=scheduler.Scheduler.compile_kernel, **kwargs):
        (future := Future()).set_result(None)
        return SimpleNamespace(future=future, result=future.result), original(*args, **kwargs)[1]

    def example(size, stride, _, dtype, *__):
        return torch.empty_strided(size, stride, dtype=dtype, device="meta")

    selector = select_algorithm.AlgorithmSelectorCache
    benchmarker.benchmark_gpu = lambda *_, **__: random.uniform(1, 2)
    selector.benchmark_choice = classmethod(time_choice)
    selector.generate_example_value = staticmethod(example)
    selector.log_results = staticmethod(_returns(None))
    select_algorithm.TritonTemplateCaller.precompile = precompile
    select_algorithm.log.disabled = True
    # Inductor does not precompile under early versions of Python 3.11.
    python = SimpleNamespace(major=3, minor=12, micro=0)
    select_algorithm.sys = SimpleNamespace(**vars(sys) | {"version_info": python})
    TritonScheduling.benchmark_codegened_module = time_trial
    scheduler.Scheduler.compile_kernel = compile_trial
    CachingAutotuner._precompile_config = lambda _, cfg, **__: Launcher(cfg)
    CachingAutotuner.bench = lambda _, launcher, *args, **kwargs: benchmarker.benchmark_gpu(None)


def _on_gpu(model, inputs):
    def fake(tensor):
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cuda")

    with fake_tensor.FakeTensorMode(allow_non_fake_inputs=True):
        for module in model.modules():
            for name, weight in list(module.named_parameters(recurse=False)):
                setattr(module, name, torch.nn.Parameter(fake(weight), requires_grad=False))
            for name, buffer in list(module.named_buffers(recurse=False)):
                setattr(module, name, fake(buffer))
        return torch.utils._pytree.tree_map_only(torch.Tensor, fake, inputs)


class _Compiled(BaseException):
    """Ends the call, since nothing can run."""


def _generated_module(model, inputs):
    modules, original = [], GraphLowering.compile_to_module
    GraphLowering.compile_to_module = lambda graph: modules.append(original(graph)) or modules[-1]

    def backend(graph, examples):
        options = torch._inductor.list_mode_options("max-autotune-no-cudagraphs")
        compile_fx(graph, examples, config_patches=options)
        raise _Compiled

    compiled = torch.compile(model.eval(), backend=backend, dynamic=False, fullgraph=True)
    try:
        with torch.no_grad():
            compiled(**inputs) if isinstance(inputs, dict) else compiled(inputs)
    except _Compiled:
        return modules[-1]


def _query(module):
    """Tune each Triton kernel, as its first launch does, and yield each call."""
    for line in Path(module.__file__).read_text().rpartition("def call(")[2].splitlines():
        if name := re.match(r"\s*(triton_\w+)\.run", line):
            (kernel := getattr(module, name[1])).run(stream=0)
            source = hashlib.sha256(kernel.fn.src.encode()).hexdigest()[:8]
            yield f"{name[1]} {source} {kernel.launchers[0].config}"
        elif name := re.match(r"\s*(?:\w+ = )?(extern_kernels\.\w+|torch\.ops\.[\w.]+)\(", line):
            yield name[1]


def _build(factory, seed, each):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        model, inputs = factory()
        inputs = _on_gpu(model, inputs)
        random.seed(seed)
        return [_compile(model, inputs, pins) for pins in each]


def _compile(model, inputs, pins):
    recorder, key_format = TacticRecorder(pins), (pins or Pins()).key_format
    template = select_algorithm.TritonTemplate
    with (
        mock.patch.object(
            template, "generate", autospec=True, side_effect=template.generate
        ) as spy,
        pin_inductor(recorder, key_format),
        without_earlier_choices() as wrappers,
    ):
        kernels = list(_query(_generated_module(model, inputs)))
    made = Pins(INDUCTOR, recorder.choices, None, None, recorder.candidates_ms, key_format)
    seen = Counter()
    layers = [Layer(name=numbered(c.name, seen), average_ms=1) for c in wrapper_calls(wrappers[0])]
    found = sites.list_sites(recorder, wrappers), sites.profiled_calls(recorder, wrappers, layers)
    near = sites.list_neighbours(recorder)
    return Built(kernels, made, recorder.misses, recorder.timed, *found, near, spy.call_count)


def build(factory, seed, each):
    """Compile once for each of these pins, in one new process. `seed` decides the times."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(_build, factory, seed, each).result()


def install():
    _invent_device()
    _invent_times()
