import pytest
from onnx import helper

from steadyrt.analysis.layer_groups import by_module
from steadyrt.analysis.layer_times import ProcessLayerTimes, combine_layer_times
from steadyrt.formats.onnx_graph import _module
from steadyrt.records.layers import Origin

LAYERS = {
    "a": (3.0, [Origin("body.0.conv", "Conv"), Origin("body.0.act", "Relu")]),
    "b": (2.0, [Origin("body.1.conv", "Conv")]),
    "c": (1.5, [Origin("body.0", "Add"), Origin("body.1.norm", "Norm")]),
    "d": (1.0, [Origin("head", "Conv")]),
    "reformat": (0.5, []),
}
TIMES = {name: ms for name, (ms, _) in LAYERS.items()}
ORIGINS = {name: origins for name, (_, origins) in LAYERS.items()}


def test_each_layer_is_in_one_total_and_the_intervals_are_over_processes():
    def process(factor):
        query = {name: factor * ms for name, ms in TIMES.items()}
        return ProcessLayerTimes([query] * 3, {}, None, ORIGINS)

    profile = combine_layer_times("", {}, [process(0.99), process(1), process(1.01)], "")
    assert {one.name: one.average_ms for one in profile.modules} == pytest.approx(
        {"body.0": 3, "body.1": 2, "body (the rest)": 1.5, "head": 1, "(no module)": 0.5}
    )
    assert {one.name: one.average_ms for one in profile.operators} == pytest.approx(
        {"Conv + Relu": 3, "Conv": 3, "Add + Norm": 1.5, "(added by the runtime)": 0.5}
    )
    assert sum(one.percent for one in profile.modules) == pytest.approx(100)
    assert profile.modules[0].high_ms == pytest.approx(3 * (1 + 4.303 * 0.01 / 3**0.5), rel=1e-3)


def test_a_given_depth_is_kept_and_a_model_without_modules_has_no_totals():
    assert by_module(TIMES, ORIGINS, 1)["body"] == ["a", "b", "c"]
    assert by_module(TIMES, ORIGINS, 9)["body.1.conv"] == ["b"]
    assert by_module({"a": 1.0}, {"a": [Origin("", "Conv")]}, None) == {}


@pytest.mark.parametrize(
    ("name", "scopes", "module"),
    [
        ("/layer1/layer1.0/conv1/Conv", None, "layer1.0.conv1"),
        ("/encoder/layer.0/attention/self/MatMul_1", None, "encoder.layer.0.attention.self"),
        ("Conv_0", None, ""),
        ("node_conv2d", "['', 'layer1', 'layer1.0', 'conv2d']", "layer1.0"),
        ("node_add", "['', 'add']", ""),
    ],
)
def test_the_module_of_an_onnx_node(name, scopes, module):
    node = helper.make_node("Conv", [], [], name)
    if scopes:
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    assert _module(node) == module
