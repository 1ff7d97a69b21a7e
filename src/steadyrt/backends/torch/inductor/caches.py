"""Inductor's caches that hold choices, which would keep the hooks from being asked."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

import torch
from torch._inductor import config, utils
from torch._inductor.graph import GraphLowering


@contextmanager
def without_earlier_choices() -> Iterator[list[str]]:
    """Turn those caches off, but reuse compiled kernels. Yield a list that gets each wrapper."""
    # Two builds must not share a kernel's object, which holds its configuration.
    utils.clear_caches()
    wrappers: list[str] = []
    local = {"fx_graph_cache": False, "autotune_local_cache": False}
    remote = {"fx_graph_remote_cache": False, "autotune_remote_cache": False}
    with (
        config.patch(local | remote),
        torch._functorch.config.patch(enable_autograd_cache=False),
        mock.patch.object(GraphLowering, "save_output_code", wrappers.append),
    ):
        yield wrappers
