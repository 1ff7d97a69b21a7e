"""Reads the kernel's small files, any of which may be missing or unreadable for this user."""

import re
from pathlib import Path

ROOT = Path("/")


def text(path: str | Path) -> str | None:
    try:
        return (ROOT / path).read_text(errors="replace").strip("\0 \n") or None
    except OSError:
        return None


def number(path: str | Path, unit: float = 1, pattern: str = r"^(\d{1,20})") -> float | None:
    found = re.search(pattern, text(path) or "")
    return int(found[1]) * unit if found else None


def entries(folder: str, pattern: str = "*") -> list[Path]:
    return sorted((ROOT / folder).glob(pattern))
