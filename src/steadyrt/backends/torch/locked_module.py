"""A locked program in the application's own process."""

import inspect
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch

from steadyrt.backends.torch.internals import compiler_error, map_tensors
from steadyrt.backends.torch.program import Program
from steadyrt.errors import RunError


@contextmanager
def restore_random_state() -> Iterator[None]:
    """Restore the application's generators and gradient mode, which loading a model sets."""
    python, numpy, grad = random.getstate(), np.random.get_state(), torch.is_grad_enabled()
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_grad_enabled(grad)


class LockedModule(torch.nn.Module):  # type: ignore[misc]
    """Runs the program's build without gradients, and passes the arguments as in its examples."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self._program, self._compiles = program, program.call is not program.model
        self.model = program.call

    def __getattr__(self, name: str) -> Any:
        """Return the model's own attributes, such as `config`."""
        with suppress(AttributeError):
            return super().__getattr__(name)
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._program.model, name)
        if self._compiles and inspect.ismethod(found):
            raise AttributeError(f"{name}() would run the model without its locked kernels.")
        return found

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self._compiles and torch.is_inference_mode_enabled():
            with torch.inference_mode(False):
                return self.forward(*args, **kwargs)
        if self._compiles:
            # PyTorch would compile again for another way to pass the same values.
            args, kwargs = self._program.as_examples(args, kwargs)
            args, kwargs = tuple(map(_plain, args)), {k: _plain(v) for k, v in kwargs.items()}
        try:
            with torch.no_grad():
                return self.model(*args, **kwargs)
        except Exception as error:
            if isinstance(refusal := compiler_error(error), RunError):
                raise refusal from None
            raise


def _plain(value: Any) -> Any:
    """Make tensors like the examples: without gradients, and not from inference mode."""
    if not isinstance(value, torch.Tensor):
        return map_tensors(_plain, value)
    if value.is_inference():
        return value.clone()
    return value.detach() if value.requires_grad else value
