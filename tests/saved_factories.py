"""Models whose locks and fingerprints are in `recordings/cpu`. Any CPU gives their bits."""

import os

import torch
from torch import nn


class Clamp(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.full((8,), 0.5))
        limit = torch.tensor(float(os.environ.get("LIMIT", "6")))
        self.register_buffer("limit", limit, persistent=False)

    def forward(self, x):
        return {"y": (x * self.scale).clamp(max=self.limit), "rows": len(x)}


def clamp():
    return Clamp(), torch.arange(16.0).reshape(2, 8) / 4
