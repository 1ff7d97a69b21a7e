"""Sets PyTorch up in a worker: its caches, its device and its global settings."""

import os
import random
from typing import Any

import numpy as np

from steadyrt.backends.protocol import BackendUnavailable, BuildTask, NotInstalled
from steadyrt.errors import InputError
from steadyrt.formats.numbers import major_minor
from steadyrt.records.options import LOOP_OPTIONS, Options, flags

_OLDEST = (2, 6)
GPU_OPTIONS = {"device", "cudnn_benchmark", "no_tf32", *LOOP_OPTIONS}
INDUCTOR_FOLDER = "inductor"


def import_torch(task: BuildTask) -> Any:
    """Import PyTorch, with caches in the task's folder. It reads the variables on import."""
    cache = task.folder / INDUCTOR_FOLDER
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


def choose_device(torch: Any, options: Options) -> Any:
    has_cuda = torch.cuda.is_available()
    if options.provider == "tensorrt":
        raise InputError("With PyTorch, --provider is cpu or cuda.")
    on_gpu = has_cuda if options.provider is None else options.provider == "cuda"
    why = "sees no GPU" if torch.version.cuda else "was built without CUDA"
    if on_gpu and not has_cuda:
        raise BackendUnavailable(
            f"PyTorch {torch.__version__} {why}, so --provider cuda cannot work."
        )
    if not on_gpu and (unused := options.given() & GPU_OPTIONS):
        cause = "--provider cpu was given" if options.provider else f"this PyTorch {why}"
        raise BackendUnavailable(f"With PyTorch, {flags(unused)} needs a GPU, and {cause}.")
    return torch.device("cuda", options.device or 0) if on_gpu else torch.device("cpu")


def configure(torch: Any, options: Options) -> None:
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
