"""Small PyTorch models, named on the command line as FILE:FACTORY."""

import os

import torch
from torch import nn


def convolutions():
    model = nn.Sequential(nn.Conv2d(8, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.Softmax(1))
    return model, torch.randn(2, 8, 16, 16).to(memory_format=torch.channels_last)


def bare():
    return nn.Linear(4, 2).to(torch.bfloat16)


class Lookup(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.drop = nn.Embedding(7, 3), nn.Dropout()

    def forward(self, ids, scale=1.0, extras=None):
        rows = self.drop(self.table(ids)) * scale + extras["bias"]
        return {"rows": rows, "more": (rows.transpose(0, 1), rows.sum(), None)}


def lookup():
    return Lookup(), {
        "ids": torch.tensor([[6, 5]]),
        "scale": 2.0,
        "extras": {"bias": torch.ones(3)},
    }


def noisy():
    return (lambda x: x + torch.rand_like(x)), (torch.zeros(8),)


def other_weights_each_time():
    model = nn.Linear(4, 2)
    nn.init.constant_(model.bias, os.getpid())
    return model, torch.ones(1, 4)


def waits_for_the_gpu():
    return (lambda x: x[x > 0]), (torch.randn(64),)


def not_a_model():
    return 7


def fails():
    raise ValueError("no checkpoint")


def normalise():
    return nn.Sequential(nn.LayerNorm(768), nn.Softmax(-1)), torch.randn(1024, 768)
