"""The demo networks. Their weights are random: they are for timing, and predict nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper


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


Dims = Sequence[int | str]


class Graph:
    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []

    def input(self, name: str, dims: Dims, kind: int = onnx.TensorProto.FLOAT) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, kind, dims))
        return name

    def constant(self, values: NDArray[Any]) -> str:
        self._weights.append(numpy_helper.from_array(values, f"weight_{len(self._weights)}"))
        return self._weights[-1].name

    def weight(self, *shape: int, scale: float) -> str:
        return self.constant(self._rng.standard_normal(shape, np.float32) * np.float32(scale))

    def op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op_type}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(op_type, inputs, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def dense(self, x: str, width_in: int, width_out: int) -> str:
        product = self.op("MatMul", x, self.weight(width_in, width_out, scale=width_in**-0.5))
        return self.op("Add", product, self.weight(width_out, scale=0.1))

    def conv(self, x: str, width_in: int, width_out: int, size: int, stride: int = 1) -> str:
        kernel = self.weight(width_out, width_in, size, size, scale=width_in**-0.5 / size)
        bias = self.weight(width_out, scale=0.1)
        return self.op("Conv", x, kernel, bias, strides=[stride] * 2, pads=[size // 2] * 4)

    def finish(self, dims: Dims) -> onnx.ModelProto:
        """Return the model, with the last node's result as its output."""
        self._nodes[-1].output[0] = "output"
        output = helper.make_tensor_value_info("output", onnx.TensorProto.FLOAT, dims)
        graph = helper.make_graph(self._nodes, "demo", self._inputs, [output], self._weights)
        # TensorRT 8.6 reads nothing newer.
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
