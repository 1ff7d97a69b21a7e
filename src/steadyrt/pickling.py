"""Passes objects between processes of steadyrt, whose Python and NumPy may differ."""

import hashlib
import io
import pickle
from pathlib import Path
from typing import IO, Any

from steadyrt import _version

# Python 3.13 and NumPy 2 moved their classes. All versions still have the earlier names.
_EARLIER_MODULES = {"pathlib._local": "pathlib", "numpy._core.multiarray": "numpy.core.multiarray"}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except ImportError:
            return super().find_class(_EARLIER_MODULES.get(module, module), name)


def dumps(value: Any) -> bytes:
    # With a later protocol, an array needs more of NumPy's private modules.
    return pickle.dumps(value, protocol=4)


def load(file: IO[bytes]) -> Any:
    return _Unpickler(file).load()


def loads(data: bytes) -> Any:
    return load(io.BytesIO(data))


def code_digest() -> str:
    """Return steadyrt's version and hash. Both ends of a pickle need the same code."""
    files = sorted(Path(_version.__file__).parent.rglob("*.py"), key=Path.as_posix)
    # As text, since a checkout on Windows may have other line ends.
    code = "".join(file.read_text("utf-8") for file in files)
    return f"{_version.__version__} ({hashlib.sha256(code.encode()).hexdigest()[:8]})"
