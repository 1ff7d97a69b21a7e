"""Inductor's wrappers: the generated Python that calls a compiled graph's kernels, one a line."""

import re
from collections.abc import Iterator
from pathlib import Path

from steadyrt.formats.builds.torch_trace import operator_name

_CALL = re.compile(
    r"\s*(?:\w+ = )?(?:(triton_\w+)\.run|extern_kernels\.(\w+)|(cpp_\w+)"
    r"|(?:torch\.ops\.\w+|aten)\.(\w+)[\w.]*)\("
)
_ORIGIN = re.compile(r"Source Nodes: \[([^\]]*)\]")


def is_compiled(cache: Path) -> bool:
    """True after a query that Inductor compiled, be it at the factory's own wish."""
    return any(cache.glob("*/*.py"))


def generated_code(cache: Path) -> Iterator[str]:
    return (path.read_text(errors="replace") for path in cache.glob("*/*.py"))


def kernel_called(line: str) -> str | None:
    call = _CALL.match(line)
    return operator_name(next(filter(None, call.groups()))) if call else None


def origin_named(line: str) -> list[str] | None:
    """The nodes in the comment that comes shortly before a kernel's call, if the line is that."""
    comment = _ORIGIN.search(line)
    return [name.strip() for name in comment[1].split(",") if name.strip()] if comment else None
