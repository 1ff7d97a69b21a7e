"""Writes torchvision's ResNet-50, with seeded random weights and a dynamic batch, as ONNX.

python benchmarks/export_resnet50.py resnet50.onnx
"""

import sys

import torch
import torchvision

torch.manual_seed(0)
torch.onnx.export(
    torchvision.models.resnet50().eval(),
    (torch.zeros(1, 3, 224, 224),),
    sys.argv[1],
    input_names=["input"],
    output_names=["output"],
    dynamic_axes={"input": {0: "batch"}, "output": {0: "batch"}},
    dynamo=False,
)
