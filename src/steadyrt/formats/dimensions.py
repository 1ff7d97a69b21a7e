"""The open dimensions of a model's inputs: their names, and which of them is the batch."""

import ast
import operator
import re
from collections.abc import Mapping, Sequence

from steadyrt.formats.tensor_spec import TensorSpec

_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_LONGEST_FORMULA = 200
_BATCH = re.compile(r".*batch.*|bsz?", re.IGNORECASE)
# Letters that usually mean the batch, and the names that exporters make up.
_SAYS_NOTHING = re.compile(r"[nb?]|none|-1|[su]\d+|unk_.*|.*dynamic.*|.*dim_?\d+", re.IGNORECASE)


def _formula(dim: str) -> ast.expr | None:
    """Exporters write arithmetic into a name, as in `past_sequence_length + 1`."""
    try:
        tree = ast.parse(dim[:_LONGEST_FORMULA], mode="eval").body
    except (SyntaxError, ValueError):
        return None
    allowed = (ast.BinOp, ast.Name, ast.Load, ast.Constant, *_OPERATORS)
    plain = all(
        isinstance(node, allowed) and isinstance(getattr(node, "value", 0), int)
        for node in ast.walk(tree)
    )
    return tree if plain and isinstance(tree, ast.BinOp) else None


def symbols_in(dim: str) -> list[str]:
    """The names that a dimension is computed from, or else its own."""
    tree = _formula(dim)
    names = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)] if tree else []
    return names or [dim]


def size_of(dim: int | str | None, symbols: Mapping[str, int]) -> int | None:
    """None while it is open."""
    if not isinstance(dim, str):
        return dim
    if dim in symbols:
        return symbols[dim]
    tree = _formula(dim)
    size = _evaluate(tree, symbols) if tree else None
    return size if size is not None and size >= 0 else None


def _evaluate(node: ast.expr, symbols: Mapping[str, int]) -> int | None:
    if isinstance(node, ast.Name):
        return symbols.get(node.id)
    if not isinstance(node, ast.BinOp):
        return int(ast.literal_eval(node))
    left, right = _evaluate(node.left, symbols), _evaluate(node.right, symbols)
    if left is None or right is None or (isinstance(node.op, ast.FloorDiv) and not right):
        return None
    return int(_OPERATORS[type(node.op)](left, right))


def dimension_names(specs: Sequence[TensorSpec]) -> list[str]:
    dims = (dim for spec in specs for dim in spec.dims or () if isinstance(dim, str))
    return list(dict.fromkeys(name for dim in dims for name in symbols_in(dim)))


def batch_axis(spec: TensorSpec, specs: Sequence[TensorSpec]) -> int | None:
    """The open axis that is named as the batch, or else a first axis with no telling name."""
    dims = spec.dims or ()
    for axis, dim in enumerate(dims):
        if isinstance(dim, str) and _BATCH.fullmatch(dim):
            return axis
    if not dims or isinstance(first := dims[0], int) or not _SAYS_NOTHING.fullmatch(first or "?"):
        return None
    # The only axis of an input is a length, unless other inputs have it as their batch.
    shared = first and any(len(o.dims or ()) > 1 and (o.dims or ())[0] == first for o in specs)
    return 0 if len(dims) > 1 or shared else None
