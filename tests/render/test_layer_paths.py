import pytest

from steadyrt.records.layers import LayerTime
from steadyrt.render.layer_table import distinct_names, layer_names


@pytest.mark.parametrize(
    "form",
    [
        "/resnet/encoder/stages.{}/layers.{}/layer/layer.1/convolution/Conv and 1 more",
        "resnet.encoder.stages.{}.layers.{}.layer.1.convolution/conv2d",
    ],
)
def test_long_paths_keep_the_parts_that_tell_them_apart(form):
    places = [(stage, layer) for stage in range(3) for layer in range(4)]
    short = distinct_names([form.format(*place) for place in places], 46)
    assert max(map(len, short)) <= 46
    for (stage, layer), name in zip(places, short, strict=True):
        assert f"stages.{stage}" in name
        assert f"layers.{layer}" in name


def test_a_word_stays_if_only_it_differs():
    names = [
        f"/model/{half}/blocks.0/attention/projection/MatMul" for half in ("encoder", "decoder")
    ]
    assert distinct_names([*names, "Relu"], 30) == [
        ".../encoder/blocks.0.../MatMul",
        ".../decoder/blocks.0.../MatMul",
        "Relu",
    ]


def test_a_short_name_fits_no_layer_that_is_not_shown():
    shown, other = (f"/model/blocks.0/attention/{part}/MatMul" for part in ("query", "key"))
    assert distinct_names([shown], 16, [other]) == [".../query/MatMul"]


def test_a_long_fusion_is_named_by_its_first_node_if_no_other_starts_so():
    rest = "onnx::Mul_41 + /layer1/0/bn3/Mul + /layer1/0/act3/Relu"
    names = [f"{first} + {rest}" for first in ("/layer1/0/conv3/Conv", "scale", "scale", "PWN(a")]
    layers = [LayerTime(name=name, average_ms=1) for name in (*names, "Conv + Relu")]
    assert layer_names(layers) == ["/layer1/0/conv3/Conv and 3 more", *names[1:], "Conv + Relu"]
