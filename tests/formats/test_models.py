import models
import pytest

from steadyrt import InputError
from steadyrt.formats.model_file import open_model
from steadyrt.formats.onnx_model import read_onnx

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.onnx", None, "does not exist"),
        ("m.onnx", b"", "is empty"),
        ("m.engine", LFS_POINTER, "git lfs pull"),
        ("m.onnx", b"\n<!DOCTYPE html><html>", "web page"),
        ("m.pt", b"PK", "Export it to ONNX"),
    ],
)
def test_a_file_that_is_no_model_is_named(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        open_model(tmp_path / name)


def test_a_model_cut_at_any_byte_is_called_truncated(tmp_path):
    data, cut = models.embedding(tmp_path).read_bytes(), tmp_path / "cut.onnx"
    for length in range(1, len(data)):
        cut.write_bytes(data[:length])
        with pytest.raises(InputError, match="truncated"):
            read_onnx(cut)


@pytest.mark.parametrize(
    ("content", "message"), [(None, "is missing"), (b"1234", "truncated"), (LFS_POINTER, "LFS")]
)
def test_damaged_external_data_is_named(tmp_path, content, message):
    path = models.with_external_data(tmp_path)
    (weights,) = read_onnx(path).external_data
    weights.unlink()
    if content:
        weights.write_bytes(content)
    with pytest.raises(InputError, match=f"weights.bin.*{message}"):
        read_onnx(path)


def test_text_inputs_are_refused_with_the_alternative(tmp_path):
    graph = "(string[1] words) => (string[1] y) { y = Identity(words) }"
    with pytest.raises(InputError, match=r"'words'.*measure"):
        read_onnx(models.write_model(tmp_path / "m.onnx", graph))
