"""Factories for the PyTorch backend, with random weights, in FP16.

steadyrt variance benchmarks/torch_models.py:resnet50 --cudnn-benchmark --cuda-graph
"""

import torch
from torch import nn


def resnet50():
    import torchvision

    layout = {"dtype": torch.float16, "memory_format": torch.channels_last}
    return torchvision.models.resnet50().to(**layout), torch.randn(16, 3, 224, 224).to(**layout)


def feed_forward():
    """A transformer's feed-forward block on 1,024 tokens."""
    width, hidden = 768, 3072
    layers = nn.Sequential(
        nn.LayerNorm(width),
        nn.Linear(width, hidden),
        nn.GELU(),
        nn.Linear(hidden, width),
        nn.LayerNorm(width),
        nn.Softmax(-1),
    )
    return layers.half(), torch.randn(1024, width).half()
