"""Compiles a model again in one process, while its earlier builds can still be run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch._inductor import config, utils
from torch._inductor.graph import GraphLowering

from steadyrt.backends.torch.internals import inductor


@contextmanager
def without_earlier_choices(cache: Path) -> Iterator[list[str]]:
    """Turn off the caches that hold choices. Yield a list that gets each graph's wrapper.

    Compiled kernels are still reused, from `cache` and from Triton's own.
    """
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache)
    # Two builds must not share a kernel's object, which holds its configuration.
    utils.clear_caches()
    # Dynamo keeps every build, and at its limit it would run the model without compiling.
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 2**20
    wrappers: list[str] = []
    GraphLowering.save_output_code = wrappers.append
    try:
        with (
            config.patch(fx_graph_cache=False, autotune_local_cache=False),
            torch._functorch.config.patch(enable_autograd_cache=False),
        ):
            yield wrappers
    finally:
        GraphLowering.save_output_code = None


def compile_again(model: Any, mode: str) -> Any:
    """Dynamo keeps one build for each backend, so this one has a backend of its own."""

    def backend(graph: Any, inputs: Any) -> Any:
        return inductor(mode)(graph, inputs)

    return torch.compile(model, backend=backend, dynamic=False)
