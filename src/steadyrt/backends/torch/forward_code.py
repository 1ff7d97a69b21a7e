"""A digest of the user's own code that a model's `forward` can reach.

Comments, docstrings, layout and functions that it does not name leave the digest as it is.
Installed libraries are left out: a change in them shows in the output bits.
"""

import ast
import hashlib
import inspect
import sysconfig
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

import torch

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def forward_digest(model: Any) -> str:
    """`model` is a module, a function or another callable."""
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
    return hashlib.sha256(repr(sorted(parts)).encode()).hexdigest()[:16]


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
    is_installed = any(part.endswith("-packages") for part in file.parts)
    return not (is_installed or file.is_relative_to(_STANDARD_LIBRARY))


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
    """The same in every version of Python, which `ast.dump` is not."""
    if isinstance(node, ast.Constant):
        return repr(node.value)
    names = (getattr(node, field, None) for field in ("id", "attr", "arg"))
    return next(filter(None, names), type(node).__name__)


def _outer_values(
    function: FunctionType, names: set[str], attributes: set[str]
) -> list[tuple[str, Any]]:
    """Return what it names in its closure and its module, and in the user's modules there."""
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
