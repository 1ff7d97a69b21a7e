"""The demo networks. Their weights are random: they are for timing, and predict nothing."""

import numpy as np
import onnx

from steadyrt.demos.graph import Graph


def tiny() -> onnx.ModelProto:
    """Two dense layers. They do so little work that steadyrt's own overhead is visible."""
    g = Graph()
    g.dense(g.op("Relu", g.dense(g.input("input", [1, 128]), 128, 256)), 256, 10)
    return g.finish([1, 10])


def cnn() -> onnx.ModelProto:
    """Five convolutions on one 96 by 96 image."""
    g = Graph()
    x, width = g.input("input", [1, 3, 96, 96]), 3
    for wider, stride in ((32, 2), (32, 1), (64, 2), (64, 1), (128, 2)):
        x, width = g.op("Relu", g.conv(x, width, wider, 3, stride)), wider
    g.dense(g.op("Flatten", g.op("GlobalAveragePool", x)), width, 10)
    return g.finish([1, 10])


def resnet50() -> onnx.ModelProto:
    """ResNet-50 v1.5 with batch normalisation folded away and a dynamic batch."""
    g = Graph()
    x = g.op("Relu", g.conv(g.input("input", ["batch", 3, 224, 224]), 3, 64, 7, 2))
    x, width = g.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for stage, (inner, blocks) in enumerate(((64, 3), (128, 4), (256, 6), (512, 3))):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            y = g.op("Relu", g.conv(x, width, inner, 1))
            y = g.conv(g.op("Relu", g.conv(y, inner, inner, 3, stride)), inner, 4 * inner, 1)
            shortcut = x if block else g.conv(x, width, 4 * inner, 1, stride)
            x, width = g.op("Relu", g.op("Add", y, shortcut)), 4 * inner
    g.dense(g.op("Flatten", g.op("GlobalAveragePool", x)), width, 1000)
    return g.finish(["batch", 1000])


def encoder() -> onnx.ModelProto:
    """Token ids and a mask into two attention layers, with a dynamic batch and length."""
    g, width, dims = Graph(), 128, ["batch", "sequence"]
    ids = g.input("input_ids", dims, onnx.TensorProto.INT64)
    mask = g.op("Cast", g.input("attention_mask", dims, onnx.TensorProto.INT64), to=1)
    mask = g.op("Unsqueeze", mask, g.constant(np.array([1], np.int64)))
    penalty = g.op("Sub", mask, g.constant(np.array(1, np.float32)))
    penalty = g.op("Mul", penalty, g.constant(np.array(1e4, np.float32)))
    x = g.op("Gather", g.weight(1000, width, scale=0.3), ids)
    for _ in range(2):
        query, key, value = (g.dense(x, width, width) for _ in range(3))
        scores = g.op("MatMul", query, g.op("Transpose", key, perm=[0, 2, 1]))
        x = g.op("Add", x, g.op("MatMul", g.op("Softmax", g.op("Add", scores, penalty)), value))
        x = g.op("Add", x, g.dense(g.op("Relu", g.dense(x, width, 4 * width)), 4 * width, width))
        x = g.op("LayerNormalization", x, g.weight(width, scale=0.3), g.weight(width, scale=0.1))
    return g.finish([*dims, width])
