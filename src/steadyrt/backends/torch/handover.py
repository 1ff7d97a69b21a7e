"""A locked program in the application's own process."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from steadyrt.backends.torch.internals import inductor
from steadyrt.errors import RunError


@contextmanager
def own_random_state() -> Iterator[None]:
    """A factory is seeded, and the application's generators must not be."""
    python, numpy, grad = random.getstate(), np.random.get_state(), torch.is_grad_enabled()
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_grad_enabled(grad)


class LockedModule(torch.nn.Module):  # type: ignore[misc]
    """Runs without gradients. Once sealed, it refuses a call that would compile anew."""

    def __init__(self, model: Any, mode: str | None) -> None:
        super().__init__()
        self.sealed = False

        def compile_once(graph: Any, inputs: Any) -> Any:
            if self.sealed:
                raise RunError(
                    "These arguments differ from the locked ones in shape, type, layout, sharing "
                    "or inference mode, so they would run a build that nobody has verified."
                )
            return inductor(mode or "default")(graph, inputs)

        self.model = torch.compile(model, backend=compile_once, dynamic=False) if mode else model

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        with torch.no_grad():
            return self.model(*args, **kwargs)
