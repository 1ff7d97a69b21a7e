"""ONNX models of any depth with one planted fault, in a node named "fault"."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

WIDTH = 32


class Net:
    def __init__(self):
        self.nodes, self.weights, self.rng = [], [], np.random.default_rng(0)

    def weight(self, values):
        self.weights.append(numpy_helper.from_array(np.asarray(values), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def op(self, kind, *inputs, name=None, **attributes):
        name = name or f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def blocks(self, x, until):
        """Residual blocks, so that no single tensor cuts the graph everywhere."""
        while len(self.nodes) + 3 <= until:
            w = self.weight(self.rng.normal(0, 0.02, (WIDTH, WIDTH)).astype(np.float32))
            x = self.op("Add", x, self.op("Tanh", self.op("MatMul", x, w)))
        while len(self.nodes) < until:
            x = self.op("Neg", x)
        return x

    def save(self, path, y, batch="batch"):
        x, y = (helper.make_tensor_value_info(n, 1, [batch, WIDTH]) for n in ("x", y))
        graph = helper.make_graph(self.nodes, "planted", [x], [y], self.weights)
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        onnx.save(model, path)
        return path


def none(net, x):
    return x


def random(net, x):
    return net.op("Add", x, net.op("RandomUniformLike", x, name="fault", high=0.1))


def healed(net, x):
    """Random numbers that never reach the output, and then some that do."""
    hidden = net.op("Floor", net.op("RandomUniformLike", x, name="harmless", high=0.5))
    return random(net, net.op("Add", x, hidden))


def scatter(net, x, count=2**18):
    """Each row adds many values into its own few places, so threads meet and rows do not."""
    table = net.op("Transpose", x)
    picks = net.weight(net.rng.integers(0, WIDTH, count))
    updates = net.op("Div", net.op("Gather", table, picks), net.weight(np.float32(count)))
    places = net.weight(net.rng.integers(0, 2, (count, 1)))
    summed = net.op("ScatterND", table, places, updates, name="fault", reduction="add")
    return net.op("Transpose", summed)


def leak(net, x):
    return net.op("Sub", x, net.op("ReduceMean", x, name="fault", axes=[0]))


def leak_downwards(net, x):
    return net.op("CumSum", x, net.weight(np.int64(0)), name="fault")


def position(net, x):
    """Each place in the batch adds its own number, whatever the other rows hold."""
    size = net.op("Gather", net.op("Shape", x), net.weight(np.int64(0)))
    places = net.op("Range", net.weight(np.int64(0)), size, net.weight(np.int64(1)))
    column = net.op("Unsqueeze", net.op("Cast", places, to=1), net.weight([1]))
    return net.op("Add", x, column, name="fault")


def size(net, x):
    count = net.op("Gather", net.op("Shape", x), net.weight(np.int64(0)))
    return net.op("Div", x, net.op("Cast", count, to=1), name="fault")


def planted(folder, fault, nodes=10, at=0.3, batch="batch"):
    net = Net()
    x = fault(net, net.blocks("x", max(int(nodes * at), 1)))
    y = net.blocks(x, max(nodes, len(net.nodes) + 1))
    return net.save(folder / f"{fault.__name__}{nodes}.onnx", y, batch)
