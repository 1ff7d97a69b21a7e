"""Digests of what decides a factory's results, besides the weights in its `state_dict`.

Saved files contain these digests, so their values must not change. A fingerprint contains
`files_digest`, which also covers the code that sets the model up. A lock contains
`forward_digest`, which ignores unrelated edits, because a lock is refused if it differs.
"""

import ast
import hashlib
import inspect
import sysconfig
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

import torch

from steadyrt.backends.torch.tensors import raw_bytes, state_tensors

_DIGITS = 16
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def tensor_digests(model: Any) -> dict[str, str]:
    """Digest a module's non-persistent buffers and tensor attributes. A call may change them."""
    saved = model.state_dict().keys()
    return {
        f"tensor {name}": _digest([f"{t.dtype} {tuple(t.shape)}".encode(), raw_bytes(t).data])
        for name, t in state_tensors(model).items()
        if name not in saved and not t.is_meta
    }


def numbers_digest(model: Any) -> dict[str, str]:
    """Digest attributes such as a threshold. Another version of PyTorch may have others."""
    if not isinstance(model, torch.nn.Module):
        return {}
    numbers = (
        f"{path}.{name}={value!r};".encode()
        for path, module in model.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, int | float)
    )
    return {"numeric attributes": _digest(numbers)}


def files_digest(imported: Iterable[Any], folder: Path) -> str:
    """Digest the files that a factory imported from its folder, without installed libraries."""
    named = (getattr(module, "__dict__", {}).get("__file__") for module in imported)
    files = sorted({Path(name).resolve() for name in named if isinstance(name, str)})
    local = (f for f in files if f.suffix == ".py" and f.is_relative_to(folder) and f.is_file())
    own = (file for file in local if not _is_installed(file.relative_to(folder)))
    return _digest(file.read_bytes().replace(b"\r\n", b"\n") for file in own)


def _digest(parts: Iterable[bytes | memoryview]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:_DIGITS]


def forward_digest(model: Any) -> str:
    """Digest the user's own code that `forward`, or another callable, can reach.

    Comments, docstrings, layout and functions that it does not use leave the digest unchanged.
    Installed libraries are left out: a change in them shows in the output bits.
    """
    owners = list(model.modules()) if isinstance(model, torch.nn.Module) else [model]
    classes = list(dict.fromkeys(map(type, owners)))
    pending = [model, *_methods(classes, {"forward", "__call__"})]
    seen, parts = set[FunctionType](), set[str]()
    while pending:
        function = _own_function(pending.pop())
        if not function or function in seen:
            continue
        seen.add(function)
        nodes = _nodes(function)
        names = {n.id for n in nodes if isinstance(n, ast.Name)}
        attributes = {n.attr for n in nodes if isinstance(n, ast.Attribute)}
        values = _outer_values(function, names, attributes)
        numbers = sorted(f"{name}={value!r}" for name, value in values if _is_numeric(value))
        parts.add(repr([*map(_describe, nodes), *numbers]))
        pending += [*(value for _, value in values), *_methods(classes, attributes)]
    return _digest([repr(sorted(parts)).encode()])


def _methods(classes: list[type], names: set[str]) -> Iterator[Any]:
    for base in (base for kind in classes for base in kind.__mro__):
        yield from (value for name, value in vars(base).items() if name in names)


def _own_function(value: Any) -> FunctionType | None:
    if isinstance(value, MethodType | staticmethod | classmethod):
        value = value.__func__
    elif isinstance(value, property):
        value = value.fget
    if not isinstance(value, FunctionType):
        return None
    function = inspect.unwrap(value)
    is_own = isinstance(function, FunctionType) and _is_own(Path(function.__code__.co_filename))
    return function if is_own else None


def _is_own(file: Path) -> bool:
    return not (_is_installed(file) or file.is_relative_to(_STANDARD_LIBRARY))


def _is_installed(file: Path) -> bool:
    return any(part.endswith("-packages") for part in file.parts)


def _nodes(function: FunctionType) -> list[ast.AST]:
    """Return its syntax tree's nodes without docstrings, or none if it has no source."""
    try:
        # As the body of an `if`, the source may have any indentation.
        tree = ast.parse(f"if True:\n{textwrap.indent(inspect.getsource(function), ' ')}")
    except (OSError, SyntaxError):
        return []
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.Expr))
    unused = {n for one in statements if isinstance(one.value, ast.Constant) for n in ast.walk(one)}
    return [node for node in ast.walk(tree) if node not in unused]


def _describe(node: ast.AST) -> str:
    """Describe a node in the same way in every version of Python, unlike `ast.dump`."""
    if isinstance(node, ast.Constant):
        return repr(node.value)
    names = (getattr(node, field, None) for field in ("id", "attr", "arg"))
    return next(filter(None, names), type(node).__name__)


def _outer_values(
    function: FunctionType, names: set[str], attributes: set[str]
) -> list[tuple[str, Any]]:
    """Return the values that it uses from its closure, its module, and the user's modules."""
    scope = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    values = [(name, scope[name]) for name in names if name in scope]
    for name, module in list(values):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if isinstance(file, str) and _is_own(Path(file)):
            values += [(f"{name}.{a}", v) for a, v in vars(module).items() if a in attributes]
    return values


def _is_numeric(value: Any) -> bool:
    if isinstance(value, tuple):
        return bool(value) and all(map(_is_numeric, value))
    return isinstance(value, int | float)
