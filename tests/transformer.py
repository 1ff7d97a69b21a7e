"""A small transformer layer that every TensorRT version parses, and compiles with Myelin."""

import models
import numpy as np

_GRAPH = """(int32[batch, length] ids, int32[batch, length] attention_mask)
        => (float[batch, length, 64] y) {
    x = Gather(table, ids)
    keep = Cast<to = 9>(attention_mask)
    row = Unsqueeze(keep, one)
    q = MatMul(x, wq)
    k = MatMul(x, wk)
    v = MatMul(x, wv)
    kt = Transpose<perm = [0, 2, 1]>(k)
    scores = MatMul(q, kt)
    masked = Where(row, scores, low)
    weights = Softmax<axis = -1>(masked)
    mixed = MatMul(weights, v)
    sum = Add(x, mixed)
    mean = ReduceMean<axes = [-1]>(sum)
    y = Sub(sum, mean)
}"""


def write_transformer(folder):
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.1, (64, 64)) for name in ("wq", "wk", "wv")}
    weights |= {"table": rng.normal(0, 1, (100, 64)), "low": np.array(-1e4)}
    weights = {name: values.astype(np.float32) for name, values in weights.items()}
    return models.write_model(folder / "transformer.onnx", _GRAPH, one=np.array([1]), **weights)
