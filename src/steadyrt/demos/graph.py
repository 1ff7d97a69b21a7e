"""A small builder of ONNX graphs with seeded random weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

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
