"""Shapes and values that set the amount of work are given, derived or refused."""

import shlex

import models
import numpy as np
import pytest
from command import QUICK, as_json, lucky_tensorrt, steadyrt

from steadyrt import InputError
from steadyrt.commands.compare.api import SIDE_OPTIONS
from steadyrt.formats.input_sources import to_sources
from steadyrt.formats.onnx_model import read_onnx
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.interface.declarations import to_options
from steadyrt.interface.typer_flags import parse_flags
from steadyrt.runner.samples import make_samples, refuse_empty, refuse_guesses

CPU = ("--backend", "onnxruntime", "--threads", 1)
DECODER = [
    TensorSpec("ids", "int64", ("batch_size", "length")),
    TensorSpec("mask", "int64", ("batch_size", "past_length + length")),
    TensorSpec("past.0", "float32", ("batch_size", 2, "past_length", 4)),
]
CROP = """(float[1, 30, 4] frames, int64[1] end) => (float[1, n, 4] y) {
    start = Constant<value_ints = [0]>()
    axis = Constant<value_ints = [1]>()
    y = Slice(frames, start, end, axis)
}"""


def checked(specs, flags=""):
    options = parse_flags(flags, SIDE_OPTIONS.values())
    sources = to_sources(options.pop("inputs", None))
    (sample,), inputs = make_samples(specs, sources, to_options(options))
    refuse_empty(specs, inputs)
    refuse_guesses(specs, inputs, "--shapes", None)
    return sample


def line_to_copy(message):
    return message.rpartition("numbers: ")[2]


def inputs_of(folder, graph):
    table = np.ones((8, 4), np.float32)
    weights = {"zero": np.array(0), "one": np.array(1), "table": table}
    return read_onnx(models.write_model(folder / "m.onnx", graph, **weights)).inputs


@pytest.mark.parametrize(
    ("dims", "shape"),
    [
        (("batch_size", 4), (1, 4)),
        ((None, 4), (1, 4)),
        (("N", 4), (1, 4)),
        (("unk__12", 4), (1, 4)),
        ((2, "batch", 4), (2, 1, 4)),
    ],
)
def test_an_open_batch_becomes_one(dims, shape):
    assert checked([TensorSpec("x", "float32", dims)])["x"].shape == shape


@pytest.mark.parametrize(
    "dims",
    [
        ("batch", "length"),
        ("time", "batch", 4),
        ("num_nodes", 4),
        (None,),
        (None, 3, None, None),
        (1, "2*half"),
        (1, "floor(a/2)"),
        ("batch", "x:0"),
    ],
)
def test_any_other_dynamic_dimension_is_refused_with_a_line_that_settles_it(dims):
    specs = [TensorSpec("x:0", "float32", dims)]
    with pytest.raises(InputError, match="dynamic dimensions") as refusal:
        checked(specs)
    assert checked(specs, line_to_copy(str(refusal.value)))["x:0"].size >= 128


@pytest.mark.parametrize(
    ("flags", "mask"),
    [
        ("--shapes length:2,past_length:30", (1, 32)),
        ("--shapes ids:3x1 --shapes past.*:3x2x9x4", (3, 10)),
        ("--shapes batch_size:2 --shapes length:5 --shapes past_length:0", (2, 5)),
        ("--inputs ids:7,8,9 --shapes past_length:1", (1, 4)),
    ],
)
def test_a_dimension_is_derived_from_the_rest(flags, mask):
    assert checked(DECODER, flags)["mask"].shape == mask


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--shapes ids:1x2 --shapes ids:8x2", "'ids' twice"),
        ("--shapes ids:1x2,length:3", "'length' 3, but it is 2"),
        ("--shapes lenght:3", "Did you mean 'length'"),
        ("--shapes length:1x3", "takes one size"),
        ("--shapes ids:0x4,past_length:1", "empty"),
        ("--shapes length:0,past_length:1", "empty"),
        ("--shapes ids:1x2,past_length:1 --inputs ids:1,2,3", "has 3 numbers"),
        ("--shapes ids:1x2,past_length:1 --inputs ids:0.5", "cannot"),
        ("--inputs ids:1 --inputs ids:2", "twice"),
        ("--threads 99999999999", "--threads cannot be"),
    ],
)
def test_bad_shapes_and_values_are_named(flags, message):
    with pytest.raises(InputError, match=message):
        checked(DECODER, flags)


def test_typed_numbers_take_the_inputs_shape_and_type():
    specs = [
        TensorSpec("size", "int32", ("batch", 2)),
        TensorSpec("scales:0", "float32", (3,)),
        TensorSpec("cached", "bool", ()),
    ]
    flags = "--shapes batch:2 --inputs size:480x640,scales:0:0.5,1,-2e1 --inputs cached=true"
    assert {name: (a.dtype.name, a.tolist()) for name, a in checked(specs, flags).items()} == {
        "size": ("int32", [[480, 640]] * 2),
        "scales:0": ("float32", [0.5, 1, -20]),
        "cached": ("bool", True),
    }
    sources, options = to_sources({"size": 7}), to_options({"shapes": {"batch": 3}})
    assert make_samples(specs, sources, options)[0][0]["size"].tolist() == [[7, 7]] * 3


@pytest.mark.parametrize(
    "graph",
    [
        CROP.replace("end", "k"),
        "(float[2] k) => (float[a, b] y) { s = Cast<to = 7>(k) y = ConstantOfShape(s) }",
        "(float[1, 1, 4, 4] x, float[4] k) => (float[a, b, c, d] y) { y = Resize(x, , k) }",
        "(int64 k) => (int64[n] y) { twice = Add(k, k) y = Range(zero, twice, one) }",
        """(float[1, 99] x, float k) => (int64[n] y) { slower = Div(x, k)
            s = ReduceSum<keepdims = 0>(slower) n = Cast<to = 7>(s) y = Range(zero, n, one) }""",
        """(float[50] x, int64[batch] k) => (bool[n] y) {
            n = Size(x) places = Range(zero, n, one) y = Less(places, k) }""",
        """(float[50] x, bool k) => (float[50] y) { y = If(k) <
            then_branch = a () => (float[50] t) { t = Tanh(x) },
            else_branch = b () => (float[50] e) { e = Identity(x) }> }""",
    ],
)
def test_a_value_that_sets_the_work_is_refused_with_a_line_that_settles_it(tmp_path, graph):
    specs = inputs_of(tmp_path, graph)
    with pytest.raises(InputError, match=r"values of these inputs: k\.") as refusal:
        checked(specs)
    assert checked(specs, line_to_copy(str(refusal.value)))["k"].all()


@pytest.mark.parametrize(
    "graph",
    [
        "(float[4] x) => (float[4] y) { s = Shape(x) y = Reshape(x, s) }",
        "(float[4] x, float[4] by) => (float[4] y) { y = Div(x, by) }",
        """(int64 speaker) => (int64[n] y) { row = Gather(table, speaker)
            sum = ReduceSum<keepdims = 0>(row) n = Cast<to = 7>(sum) y = Range(zero, n, one) }""",
    ],
)
def test_other_values_are_made_up(tmp_path, graph):
    assert checked(inputs_of(tmp_path, graph))


def test_the_commands_refusal_can_be_copied(tmp_path):
    command = ("bench", models.write_model(tmp_path / "m.onnx", CROP), *CPU, *QUICK)
    line = line_to_copy(steadyrt(*command, status=2).stderr)
    assert as_json(*command, *shlex.split(line))["build"]["inputs"][1]["source"] == "128"


def test_trtexecs_shapes_give_the_values_of_an_input_that_holds_sizes(tmp_path):
    graph = (
        "(float[1, 3, 2, 2] x, int64[4] size) => (float[a, b, c, d] y) { y = Resize(x,,, size) }"
    )
    model = models.write_model(tmp_path / "m.onnx", graph)
    flags = (f"--onnx={model}", "--shapes=size:1x3x64x64", "--skipInference")
    size = as_json("trtexec", *flags, env=lucky_tensorrt(tmp_path))["inputs"][1]
    assert (size["shapes"], size["source"]) == ([[4]], "1,3,64,64")
