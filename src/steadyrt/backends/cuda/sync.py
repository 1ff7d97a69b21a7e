"""Waiting for the work that a user's own code has queued on a GPU."""

import ctypes
import os
import sys
from collections.abc import Callable


def cuda_sync() -> Callable[[], object] | None:
    """Return a function that waits for the current GPU, or None if CUDA is not in use."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        synchronize: Callable[[], object] = torch.cuda.synchronize
        return synchronize
    # TensorRT, CuPy and ONNX Runtime all load this, and cuda-bindings need not be installed.
    try:
        cuda = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return None
    context = ctypes.c_void_p()
    cuda.cuCtxGetCurrent(ctypes.byref(context))
    return cuda.cuCtxSynchronize if context else None
