import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steadyrt.records.determinism import Tolerance
from steadyrt.stats.differences import difference, differences, digest, worst
from steadyrt.stats.rows import batch_axes, row_digests

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]


def between(a, b, dtype=np.float32, tolerance=None):
    return difference("y", np.array(a, dtype), np.array(b, dtype), tolerance)


@pytest.mark.parametrize("dtype", FLOATS)
@given(start=st.integers(0, 1000), steps=st.integers(1, 100), across_zero=st.booleans())
def test_planted_steps_in_the_last_place_are_counted(dtype, start, steps, across_zero):
    width = np.dtype(dtype).itemsize
    a, b = (np.array([n], f"u{width}").view(dtype) for n in (start, start + steps))
    found = difference("y", -a if across_zero else a, b, None)
    assert found.max_ulp == steps + 2 * start * across_zero


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_equals_itself_and_the_zeros_differ_in_bits_alone(dtype):
    assert between([np.nan, np.inf], [np.nan, np.inf], dtype) is None
    found = between([0.0, 1], [-0.0, 1], dtype, Tolerance())
    assert (found.share, found.same_value, found.max_abs, found.beyond_tolerance) == (0.5, 1, 0, 0)


def test_no_tolerance_excuses_a_nan_or_another_shape():
    wide = Tolerance(atol=1e30, ulp=2**40)
    found = between([1, np.inf], [np.nan, -np.inf], tolerance=wide)
    assert (found.non_finite, found.beyond_tolerance, found.max_abs) == (2, 2, None)
    found = between([1, 2], [1, 2, 3], tolerance=wide)
    assert (found.shapes, found.beyond_tolerance) == (["2", "3"], 1)
    assert differences({"a": np.ones(1)}, {}, wide)[0].shapes == ["1", "absent"]


def test_errors_are_sized_and_top_1_is_followed():
    found = between([[8, 1], [2, 2.25]], [[8, 1], [2.5, 2.25]], tolerance=Tolerance(rtol=0.2))
    assert (found.share, found.max_abs, found.max_rel, found.of_scale) == (0.25, 0.5, 0.25, 1 / 16)
    assert (found.top1_share, found.beyond_tolerance) == (0.5, 1)


@pytest.mark.parametrize(
    ("dtype", "a", "b", "gap"),
    [("i8", 2**62, 2**62 + 1, 1), ("i1", -128, 127, 255), ("u1", 3, 1, 2), ("?", 0, 1, None)],
)
def test_whole_numbers_neither_overflow_nor_round(dtype, a, b, gap):
    found = between(a, b, dtype)
    assert (found.share, found.max_abs, found.max_ulp) == (1, gap, None)


@pytest.mark.parametrize(
    ("a", "b", "dtype"), [(["a", "b"], ["a", "c"], object), ([1j], [2j], "c8")]
)
def test_text_and_complex_numbers_are_compared(a, b, dtype):
    assert between(a, a, dtype) is None
    assert between(a, b, dtype).share == 0.5


def test_the_worst_of_several_tries_takes_each_figure_apart():
    (merged,) = worst([between([1, 1], [2, 2]), between([1, 1], [9, 1])])
    assert (merged.share, merged.max_abs) == (1, 8)


def test_a_digest_in_any_order_ignores_the_layout_alone(rng):
    values = rng.random((3, 4))
    assert digest(values) != digest(values.T)
    assert digest(values, any_order=True) == digest(values.T, any_order=True)
    assert digest(values, any_order=True) != digest(values + 1e-9, any_order=True)


@pytest.mark.parametrize(
    "layout",
    [
        lambda x: x,
        lambda x: x.transpose(1, 0, 2),
        lambda x: x.reshape(-1, x.shape[2]),
        lambda x: x.transpose(1, 0, 2).reshape(-1, x.shape[2]),
    ],
    ids=["first", "second", "folded before", "folded after"],
)
def test_a_row_is_found_wherever_the_batch_lies(rng, layout):
    a, b = rng.random((2, 4, 4, 8))
    a[..., :2] = b[..., :2] = 0
    assert row_digests(layout(a), 1, 4).isdisjoint(row_digests(layout(b), 3, 4))
    b[3] = a[1]
    assert row_digests(layout(a), 1, 4) & row_digests(layout(b), 3, 4)
    assert row_digests(layout(a), 1, 4) & row_digests(layout(a[1:2]), 0, 1)


def test_the_corners_of_boxes_are_no_batch():
    assert not batch_axes(np.ones((7, 4)), np.ones((7, 4)), (4, 4), 0)
    assert batch_axes(np.ones((7, 4, 2)), np.ones((7, 1, 2)), (4, 1), 0) == [1]
