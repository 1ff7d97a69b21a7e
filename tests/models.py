"""Small ONNX models for tests, written in ONNX's text syntax."""

import numpy as np
import onnx
from onnx import numpy_helper, parser


def write_model(path, graph, **weights):
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> test {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    onnx.save(model, path)
    return path


def dense(folder):
    graph = "(float[batch, 4] x) => (float[batch, 2] y) { y = MatMul(x, w) }"
    return write_model(folder / "dense.onnx", graph, w=np.arange(8, dtype=np.float32).reshape(4, 2))


def embedding(folder):
    graph = """(int64[batch, length] ids, int64[batch, length] attention_mask)
            => (float[batch, length, 3] y) {
        narrow = Cast<to = 6>(ids)
        rows = Gather(table, narrow)
        weights = Cast<to = 1>(attention_mask)
        column = Unsqueeze(weights, last)
        y = Mul(rows, column)
    }"""
    table = np.arange(21, dtype=np.float32).reshape(7, 3)
    return write_model(folder / "embedding.onnx", graph, table=table, last=np.array([2]))


def with_external_data(folder):
    path = folder / "external.onnx"
    model = onnx.load(dense(folder))
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def chain(folder, layers):
    """Its time is proportional to `layers`."""
    steps = " ".join(f"x{n + 1} = MatMul(x{n}, w)" for n in range(layers))
    graph = f"(float[128, 128] x0) => (float[128, 128] x{layers}) {{ {steps} }}"
    return write_model(folder / f"chain{layers}.onnx", graph, w=np.eye(128, dtype=np.float32))


def ones(folder):
    """What the stand-in TensorRT computes, but for its rounding."""
    graph = "(float[4] x) => (float[4] output) { output = Pow(x, zero) }"
    return write_model(folder / "ones.onnx", graph, zero=np.float32(0))
