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


class Centre(nn.Module):
    def forward(self, x):
        return x - x.mean(0, keepdim=True)


class Jitter(nn.Module):
    def forward(self, x):
        return x + torch.rand_like(x)


def _around(fault):
    layers = nn.Linear(8, 16), nn.ReLU(inplace=True), fault, nn.Linear(16, 3)
    return nn.Sequential(*layers), torch.randn(5, 8)


def leaks():
    return _around(Centre())


def jitters():
    return _around(Jitter())


def half_written():
    def forward(x):
        y = torch.empty(len(x), 6, device=x.device)
        y[:, :4] = x
        return y

    return forward, torch.randn(3, 4)


def every_type():
    def forward(x):
        x.add_(1)
        return x.half(), x.bfloat16(), x > 1, x.argmax(1), x[x > 1], x * float("nan")

    return forward, torch.randn(3, 5)


class Pool(nn.Module):
    """Adds many values into a few places, which a GPU does atomically."""

    def __init__(self):
        super().__init__()
        self.register_buffer("places", torch.randint(0, 16, (4096,)))

    def forward(self, x):
        return x.new_zeros(len(x), 16).index_add_(1, self.places, x)


def atomic_add():
    return nn.Sequential(nn.Linear(64, 4096), Pool(), nn.Linear(16, 10)), torch.randn(8, 64)


def products():
    """With max-autotune, the CPU too has a template to time against its library."""
    return (lambda a, b: torch.bmm(a, b).relu()), (torch.randn(4, 64, 64), torch.randn(4, 64, 64))


def autotuned():
    """An odd size to pad, products to fuse into, and reductions to configure."""
    layers = nn.Sequential(
        nn.LayerNorm(510), nn.Linear(510, 1022), nn.GELU(), nn.Linear(1022, 64), nn.Softmax(-1)
    )
    return layers.half(), torch.randn(2048, 510).half()


def fuses():
    """A convolution and products, each followed by what a template could take in."""
    layers = nn.Conv2d(16, 16, 1), nn.Tanh(), nn.Linear(32, 64), nn.Tanh(), nn.Linear(64, 64)
    return nn.Sequential(*layers, nn.Sigmoid()).half(), torch.randn(1, 16, 32, 32).half()


def falls_back():
    """Inductor leaves the sort to PyTorch, and generates a kernel on either side of it."""
    return (lambda x: x.sin().sort()[0].cos()), torch.rand(64, 4096)


class _Nudge(torch.nn.Module):
    def forward(self, x):
        return x + float(os.environ["NUDGE"])


def nudged_by_its_machine():
    layers = torch.nn.Linear(8, 8), _Nudge(), torch.nn.Linear(8, 8)
    return torch.nn.Sequential(*layers), torch.rand(4, 8)


class _Attention(nn.Module):
    def __init__(self, has_second_product):
        super().__init__()
        self.keys = nn.Parameter(torch.randn(32, 32))
        self.has_second_product = has_second_product

    def forward(self, x):
        scores = torch.bmm(x @ self.keys, x.transpose(1, 2)).softmax(-1)
        return {"scores": torch.bmm(scores.tanh(), x) if self.has_second_product else scores}


def retrained():
    """WEIGHTS seeds its weights, and with EDITED it has one more product."""
    x = torch.randn(4, 16, 32)
    torch.manual_seed(int(os.environ.get("WEIGHTS", 0)))
    return _Attention("EDITED" in os.environ), x
