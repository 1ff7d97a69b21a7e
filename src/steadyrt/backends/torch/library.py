"""Importing and setting up PyTorch, so that each build has caches of its own."""

import os
import random
from pathlib import Path
from typing import Any

import numpy as np

from steadyrt.backends.protocol import NotInstalled, Task, Unusable
from steadyrt.errors import InputError
from steadyrt.formats.numbers import major_minor
from steadyrt.records.options import LOOP_OPTIONS, flags

OLDEST = (2, 6)
GPU_OPTIONS = {"device", "cudnn_benchmark", "no_tf32", *LOOP_OPTIONS}


def inductor_folder(task: Task) -> Path:
    return task.folder / "inductor"


def import_torch(task: Task) -> Any:
    """PyTorch reads these variables on import, and the worker has not imported it yet."""
    cache = inductor_folder(task)
    os.environ |= {
        "TORCHINDUCTOR_CACHE_DIR": str(cache),
        "TRITON_CACHE_DIR": str(task.folder / "triton"),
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
    if major_minor(torch.__version__) < OLDEST:
        raise Unusable(f"PyTorch {torch.__version__} is too old: steadyrt drives 2.6 and later.")
    return torch


def choose_device(torch: Any, task: Task) -> Any:
    options, has_gpu = task.options, torch.cuda.is_available()
    if options.provider == "tensorrt":
        raise InputError("With PyTorch, --provider is cpu or cuda.")
    on_gpu = has_gpu if options.provider is None else options.provider == "cuda"
    why = "sees no GPU" if torch.version.cuda else "was built without CUDA"
    if on_gpu and not has_gpu:
        raise Unusable(f"PyTorch {torch.__version__} {why}, so --provider cuda cannot work.")
    if not on_gpu and (unused := options.given() & GPU_OPTIONS):
        cause = "--provider cpu was given" if options.provider else f"this PyTorch {why}"
        raise Unusable(f"With PyTorch, {flags(unused)} needs a GPU, and {cause}.")
    return torch.device("cuda", options.device or 0) if on_gpu else torch.device("cpu")


def configure(torch: Any, task: Task) -> None:
    """Comes before the user's factory, which may overrule it."""
    options = task.options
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
