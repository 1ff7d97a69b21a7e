"""What decides a factory's results, beyond the weights in its `state_dict`."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from steadyrt.backends.torch.tensors import held_tensors, raw_bytes

_DIGITS = 16


def tensor_digests(model: Any) -> dict[str, str]:
    """Of non-persistent buffers and of tensors in attributes, before a call can change them."""
    if not isinstance(model, torch.nn.Module):
        return {}
    saved = model.state_dict().keys()
    return {
        f"tensor {name}": _digest([f"{t.dtype} {tuple(t.shape)}".encode(), raw_bytes(t).data])
        for name, t in held_tensors(model).items()
        if name not in saved and not t.is_meta
    }


def numbers_digest(model: Any) -> dict[str, str]:
    """Of attributes such as a threshold. Another version of PyTorch may have other ones."""
    if not isinstance(model, torch.nn.Module):
        return {}
    numbers = (
        f"{path}.{name}={value!r};".encode()
        for path, module in model.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, int | float)
    )
    return {"numeric attributes": _digest(numbers)}


def code_digest(imported: Iterable[Any], folder: Path) -> str:
    """Of the files in the factory's folder that it imported, without installed libraries."""
    named = (getattr(module, "__dict__", {}).get("__file__") for module in imported)
    files = sorted({Path(name).resolve() for name in named if isinstance(name, str)})
    own = (
        file
        for file in files
        if file.suffix == ".py" and file.is_relative_to(folder) and file.is_file()
        if not any(part.endswith("-packages") for part in file.relative_to(folder).parts)
    )
    return _digest(file.read_bytes().replace(b"\r\n", b"\n") for file in own)


def _digest(parts: Iterable[bytes | memoryview]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:_DIGITS]
