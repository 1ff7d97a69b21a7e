import pytest
from hypothesis import given
from hypothesis import strategies as st

from steadyrt import InputError
from steadyrt.formats.shapes import format_shape, match_names, parse_shapes


def test_reads_trtexecs_syntax():
    text = "a:1x3x224x224, 'b:0':1X8,c:0:scalar,'d,e':2,"
    assert parse_shapes(text) == {"a": (1, 3, 224, 224), "b:0": (1, 8), "c:0": (), "d,e": (2,)}


@pytest.mark.parametrize("text", ["1x3", "a:", "a:1,3", "a:-1x3", "a:1x", "a:1.5", "a:1,a:2"])
def test_refuses_other_text(text):
    with pytest.raises(InputError, match="shapes"):
        parse_shapes(text)


@given(st.dictionaries(st.text("ab:,/. *", min_size=1), st.lists(st.integers(0, 999)).map(tuple)))
def test_any_quoted_name_comes_back(shapes):
    text = ",".join(f"'{name}':{format_shape(shape)}" for name, shape in shapes.items())
    assert parse_shapes(text) == shapes


def test_an_exact_name_beats_a_wildcard():
    assert match_names({"k.1": 2, "k.*": 1}, ["k.0", "k.1", "kv"]) == {"k.0": 1, "k.1": 2}
