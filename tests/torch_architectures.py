"""Real architectures from the transformers library, at a small size and with random weights."""

import torch
import transformers
from torch import nn


def bert(width=32, layers=2, tokens=8):
    config = transformers.BertConfig(
        vocab_size=100,
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=layers,
        num_attention_heads=max(width // 64, 1),
    )
    return transformers.BertModel(config), {"input_ids": torch.randint(100, (8, tokens))}


def frozen_bert():
    """On the CPU, Inductor chooses among templates only for weights that are constants."""
    torch._inductor.config.freezing = True
    return bert()


def resnet(width=8, depths=(2,), pixels=16):
    sizes = [4 * width * 2**stage for stage in range(len(depths))]
    config = transformers.ResNetConfig(embedding_size=width, hidden_sizes=sizes, depths=depths)
    return transformers.ResNetModel(config), {"pixel_values": torch.randn(8, 3, pixels, pixels)}


class Branches(nn.Module):
    """Equal products, each with two neighbours that Inductor can fuse into it."""

    def __init__(self, layers=3, width=768):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(layers))

    def forward(self, x):
        kept = []
        for layer in self.layers:
            product = layer(x)
            x = nn.functional.gelu(product)
            kept.append(product.sigmoid())
        return x, kept


class Headed(nn.Module):
    def __init__(self, body, classes):
        super().__init__()
        self.body, self.head = body, nn.Linear(768, classes, bias=False)

    def forward(self, input):
        features, kept = self.body(input)
        return self.head(features.softmax(0)), kept


def in_fp16(factory, **sizes):
    model, inputs = factory(**sizes)
    return model.half(), {n: t.half() if t.is_floating_point() else t for n, t in inputs.items()}


def branches(layers=3, head=None):
    model = nn.Sequential(Branches(layers)) if head is None else Headed(Branches(layers), head)
    return model, {"input": torch.randn(1024, 768)}
