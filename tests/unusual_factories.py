"""PyTorch models with unusual outputs or state, named on the command line as FILE:FACTORY."""

import os

import torch


class Boxes:
    def __init__(self, tensor):
        self.tensor = tensor


def random_in_an_object():
    return (lambda x: {"scores": x + 1, "boxes": Boxes(torch.rand_like(x))}), torch.ones(2, 3)


def returns_a_generator():
    return (lambda x: (x + 1, (row for row in x))), torch.ones(2, 3)


def _detections(x):
    return [{"scores": row[row > 0], "label": f"class {row.argmax()}"} for row in x]


def detector():
    """Its tuple has as many entries as its batch has rows, and is no list by image."""
    return (lambda x: (_detections(x), x + 1, x * 2)), torch.randn(3, 7)


def leaking_detector():
    return (lambda x: _detections(x - x.mean(0))), torch.randn(3, 7)


def keeps_its_first_scale():
    scale = []

    def forward(x):
        scale[:] = scale or [x.max()]
        return x / scale[0]

    return forward, torch.rand(2, 3)


def depends_on_threads():
    return (lambda x: x + 1e-6 * torch.get_num_threads()), torch.rand(2, 3)


def with_a_limit():
    model = torch.nn.Identity()
    model.register_buffer("limit", torch.tensor(float(os.environ["LIMIT"])), persistent=False)
    return model, torch.ones(2, 3)


def fails_later():
    left = [0] * int(os.environ["GOOD_CALLS"])
    return (lambda x: x + left.pop()), torch.ones(2, 3)
