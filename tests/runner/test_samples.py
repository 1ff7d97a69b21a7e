import models
import numpy as np
import pytest

from steadyrt import InputError
from steadyrt.formats.input_sources import to_sources
from steadyrt.formats.onnx_model import read_onnx
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.records.options import Options
from steadyrt.runner.samples import make_samples

X = TensorSpec("x", "float32", ("batch", 4))
IDS = TensorSpec("ids:0", "int64", ("batch", "length"), use="index", table_rows=7)


def samples_for(specs, inputs=None, **options):
    return make_samples(specs, to_sources(inputs), Options(**options))


def test_token_ids_span_the_vocabulary_and_the_mask_hides_nothing(tmp_path):
    specs = read_onnx(models.embedding(tmp_path)).inputs
    (sample,), inputs = samples_for(specs, shapes="ids:4x50")
    assert set(sample["ids"].flat) == set(range(7))
    assert sample["attention_mask"].shape == (4, 50)
    assert sample["attention_mask"].all()
    assert not any(given.filled_axes for given in inputs)


def test_an_integer_that_the_graph_divides_by_is_never_zero(tmp_path):
    graph = "(int64[50] a, int64[50] b) => (int64[50] y) { y = Div(a, b) }"
    (sample,), _ = samples_for(read_onnx(models.write_model(tmp_path / "m.onnx", graph)).inputs)
    assert sample["b"].all()


@pytest.mark.parametrize(
    "dtype", ["float16", "bfloat16", "float64", "uint8", "int8", "int32", "bool"]
)
@pytest.mark.parametrize("dims", [(), (0, 2), (5, 8)])
def test_random_values_have_the_type_and_shape(dtype, dims):
    (sample,), _ = samples_for([TensorSpec("x", dtype, dims)])
    assert (sample["x"].dtype.name, sample["x"].shape) == (dtype, dims)


def test_the_seed_decides_the_values():
    first, again, other = (samples_for([X], seed=seed)[0][0]["x"] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_an_open_dimension_is_filled_and_reported():
    _, (x, ids) = samples_for([X, IDS], shapes="x:3x4")
    assert (x.filled_axes, ids.shapes, ids.filled_axes) == ([], [[3, 1]], [1])


def test_each_kind_of_file_gives_the_same_values(tmp_path):
    values = np.arange(8, dtype=np.float32).reshape(2, 4)
    np.save(tmp_path / "double.npy", values.astype(">f8"))
    np.save(tmp_path / "fortran.npy", np.asfortranarray(values))
    np.savez(tmp_path / "named.npz", x=values)
    np.savez_compressed(tmp_path / "unnamed.npz", values)
    values.tofile(tmp_path / "with, odd=na:me.raw")
    for path in tmp_path.iterdir():
        for inputs in (path, f"x:{path}", f"x={path}", {"x": path}, {"x": values}, values):
            (sample,), _ = samples_for([X], inputs)
            assert (sample["x"].shape, sample["x"].data.tobytes()) == ((2, 4), values.tobytes())
            assert sample["x"].flags.c_contiguous


def test_trtexecs_list_of_files_with_a_quoted_name(tmp_path):
    np.ones(4, np.float32).tofile(tmp_path / "a")
    np.full(3, 5).tofile(tmp_path / "b")
    given = f"x:{tmp_path / 'a'},'ids:0':{tmp_path / 'b'}"
    (sample,), _ = samples_for([X, IDS], given, shapes="'ids:0':1x3")
    assert (sample["x"].sum(), sample["ids:0"].sum()) == (4, 15)


def test_a_folder_is_cycled_in_natural_order_and_other_inputs_follow_its_shapes(tmp_path):
    for number in (10, 2, 1):
        np.savez(tmp_path / f"{number}.npz", x=np.zeros((number, 4)))
    (tmp_path / "README.txt").write_text("not a sample")
    (tmp_path / "._1.npz").write_text("left by macOS")
    samples, _ = samples_for([X, IDS], tmp_path)
    assert [len(sample["ids:0"]) for sample in samples] == [1, 2, 10]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"shapes": "y:1x4"}, "no input 'y'. Its inputs are: x, ids:0"),
        ({"shapes": "x:1x5"}, "1x5, but the model takes <batch>x4"),
        ({"shapes": "x:4"}, "shape 4, but the model takes"),
        ({"shapes": "x:99999999999x4"}, "GiB"),
        ({"inputs": {"x": np.ones((1, 4))}, "shapes": "x:2x4"}, "--shapes says 2x4"),
        ({"inputs": {"ids:0": [[0.5]]}}, "float64"),
        ({"inputs": {"ids:0": [["a"]]}}, "cannot"),
        ({"inputs": {"ids:0": [[7]]}}, "table of 7 rows"),
        ({"inputs": np.ones((1, 4))}, "does not say which"),
        ({"inputs": "x:absent.npy"}, "'absent.npy' does not exist"),
    ],
)
def test_bad_inputs_are_named(keywords, message):
    with pytest.raises(InputError, match=message):
        samples_for([X, IDS], **keywords)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.raw", bytes(20), "20 bytes.*multiple of 16"),
        ("x.npy", b"", "empty"),
        ("x.npy", b"\x93NUMPY\x01", "damaged"),
        ("x.npz", b"PK\x03\x04", "damaged"),
        ("x.png", bytes(16), "does not decode"),
    ],
)
def test_bad_files_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        samples_for([X], tmp_path / name)


def test_a_pickle_in_an_array_file_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.save(tmp_path / "x.npy", np.array([Trap()], dtype=object))
    with pytest.raises(InputError, match="Python objects"):
        samples_for([X], tmp_path / "x.npy")
    assert not (tmp_path / "sprung").exists()
