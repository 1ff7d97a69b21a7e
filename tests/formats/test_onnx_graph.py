import faults
import models
import numpy as np
import onnx
from onnx import parser

from steadyrt.backends.hazards import scan_onnx
from steadyrt.formats.onnx_graph import OnnxGraph

NESTED = """<ir_version: 8, opset_import: ["" : 17, "own" : 1]>
test (float[4] x, bool flag, int64[1, 1] at) => (float[4] y) {
    [copy] h = Identity(x)
    [choose] z = If(flag) <
        then_branch = a () => (float[4] s) { [write] s = ScatterND(h, at, x) },
        else_branch = b () => (float[4] t) { t = Identity(x) }>
    off = Constant<value = bool {0}>()
    rate = Constant<value = float {0.5}>()
    [idle] d = Dropout(z, rate, off)
    [active] e = Dropout(d, rate, flag)
    [call] y = own.noisy(e)
}
<domain: "own", opset_import: ["" : 17]>
noisy (v) => (w) { [draw] w = RandomNormalLike(v) }
"""


def nested(folder):
    onnx.save(parser.parse_model(NESTED), folder / "m.onnx")
    return OnnxGraph(folder / "m.onnx")


def test_the_scan_looks_into_subgraphs_and_functions(tmp_path):
    found = {hazard.operator: hazard for hazard in scan_onnx(nested(tmp_path), "cpu")}
    assert {operator: hazard.nodes for operator, hazard in found.items()} == {
        "ScatterND": ["choose/write"],
        "Dropout": ["active"],
        "RandomNormalLike": ["call/draw"],
    }
    assert found["ScatterND"].setting == "--threads 1"
    assert scan_onnx(nested(tmp_path), "tensorrt")[0].setting is None


def test_a_branch_reads_what_its_bodies_read(tmp_path):
    steps = {step.nodes[0]: step.reads for step in nested(tmp_path).flow().steps}
    assert steps["choose"] == ["h"]


def test_arithmetic_on_shapes_is_no_step_and_any_order_of_nodes_is_read(tmp_path):
    path = faults.planted(tmp_path, faults.position)
    steps, model = OnnxGraph(path).flow().steps, onnx.load(path)
    assert [step.operator for step in steps] == ["MatMul", "Tanh", "Add", "Add", "Neg"]
    model.graph.node.reverse()
    onnx.save(model, path)
    assert OnnxGraph(path).flow().steps == steps


def test_a_shape_that_values_decide_is_followed(tmp_path):
    graph = "(float[4] x) => (int64 y) { found = NonZero(x)  y = Size(found) }"
    path = models.write_model(tmp_path / "m.onnx", graph, unused=np.ones(1, np.float16))
    assert OnnxGraph(path).flow().outputs == {"y": ["y"]}
    assert "float16" in OnnxGraph(path).dtypes()
