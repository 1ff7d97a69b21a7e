"""Decides whether outputs plainly disagree: by far more than quantisation changes them."""

import numpy as np

from steadyrt.formats.tensor_spec import is_floating
from steadyrt.records.columns import Tensors
from steadyrt.records.comparison import Side

# Between outputs of equal length, this is a cosine similarity of 0.82. One of 0.98 gives 0.2.
PLAIN_ERROR = 0.6
# One label of a few can change by rounding.
_FEWEST_LABELS = 4


def relative_errors(pairs: list[tuple[Tensors, Tensors]]) -> dict[str, float]:
    """Return each output's error over all samples, as `OutputCheck.errors` defines it."""
    errors = {}
    for name in pairs[0][0]:
        if any(a[name].shape != b[name].shape for a, b in pairs):
            continue
        a, b = (np.concatenate([pair[side][name].ravel() for pair in pairs]) for side in (0, 1))
        if is_floating(a.dtype) and is_floating(b.dtype):
            a, b = a.astype(np.float64), b.astype(np.float64)
            finite = np.isfinite(a) & np.isfinite(b)
            lost = np.count_nonzero(np.isfinite(a) != np.isfinite(b)) / max(a.size, 1)
            a, b = a[finite], b[finite]
            # Scaling first keeps the squares finite.
            if scale := max(np.abs(a).max(initial=0), np.abs(b).max(initial=0)):
                a, b = a / scale, b / scale
            size = max(float(np.linalg.norm(a)), float(np.linalg.norm(b))) or 1.0
            errors[name] = max(float(np.linalg.norm(a - b)) / size, float(lost))
        elif a.size >= _FEWEST_LABELS and a.dtype.kind in "iub" and b.dtype.kind in "iub":
            # Pixels and quantised values are amounts, which a small error changes by one step.
            steps = np.abs(a.astype(np.float64) - b.astype(np.float64))
            is_amount = a.dtype.kind != "b" and a.itemsize == 1
            errors[name] = float(np.mean(steps > (16 if is_amount else 0)))
    return errors


def disagreeing(side: Side) -> list[str]:
    """Return the outputs that plainly disagree with the reference's, the worst first."""
    errors = side.outputs.errors if side.outputs else {}
    return sorted((n for n in errors if errors[n] > PLAIN_ERROR), key=lambda n: -errors[n])


def is_wrong(side: Side) -> bool:
    """Return whether its outputs break the limits, or plainly disagree where none accepts them."""
    passed = side.accuracy.passed if side.accuracy else None
    return passed is False or (passed is None and bool(disagreeing(side)))
