"""A PyTorch factory for checking that PyTorch runs."""

from typing import Any

import torch


def make() -> tuple[Any, Any]:
    return torch.nn.Linear(128, 10), torch.ones(1, 128)
