import pytest

from steadyrt.formats.builds import vocabulary
from steadyrt.formats.builds.layer_info import layers_in, written_tensors


def count_precisions(text):
    return vocabulary.count_precisions(layers_in(text).layers)


@pytest.mark.parametrize(
    ("name", "commonest"),
    [
        ("trex-a100-resnet-fp32.json", "fp32"),
        ("trex-a100-resnet-fp16.json", "fp16"),
        ("trex-mobilenet-qat-2022.json", "int8"),
        ("trt10.16-h100-mnist.json", "fp32"),
    ],
)
def test_published_engines(public_data, name, commonest):
    counts = count_precisions((public_data / "corpus/trtexec-layers" / name).read_text())
    assert max(counts, key=counts.get) == commonest


def test_names_alone_say_nothing():
    assert count_precisions('{"Layers": ["conv1", "conv2"]}') is None


def test_a_layer_counts_under_its_narrowest_type_and_copies_do_not_count():
    text = """{"Layers": [
        {"Inputs": [{"Datatype": "BFloat16"}], "Outputs": [{"Datatype": "Float"}]},
        {"Inputs": [{"Format/Datatype": "UInt8"}], "Outputs": [{"Format/Datatype": "Float"}]},
        {"LayerType": "Reformat", "Outputs": [{"Format/Datatype": "Half"}]}
    ]}"""
    assert count_precisions(text) == {"bf16": 1, "fp32": 1}


def test_each_written_tensor_has_its_layer():
    text = """{"Layers": [
        "only a name",
        {"Name": "split", "Outputs": [{"Name": "a"}, {"Name": "b"}]},
        {"Name": "relu", "Outputs": [{"Name": "y"}], "Metadata": "[ONNX Layer: Relu_1]"}
    ]}"""
    found = [(tensor, layer.name, layer.nodes) for tensor, layer in written_tensors(text)]
    assert found == [("a", "split", []), ("b", "split", []), ("y", "relu", ["Relu_1"])]
