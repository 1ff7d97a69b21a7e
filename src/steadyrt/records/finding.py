"""Something that the user should know about a result."""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct, structs

Severity = Literal["info", "warning", "error"]
_MOST_SEVERE_FIRST = ("error", "warning", "info")
_NAMED = 5


class Finding(Struct, frozen=True):
    id: str
    severity: Severity
    message: str
    remedy: str
    source: str | None = None
    """The file, or the run within one, that it is about."""


def first_names(names: Sequence[str], separator: str = ", ") -> str:
    """Return the first few names for a message, with a count of the rest."""
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return separator.join(names[:_NAMED]) + more


def by_severity(findings: Iterable[Finding | None]) -> list[Finding]:
    return sorted(filter(None, findings), key=lambda f: _MOST_SEVERE_FIRST.index(f.severity))


def about(source: str, findings: Iterable[Finding | None]) -> list[Finding]:
    return [structs.replace(finding, source=source) for finding in findings if finding]
