"""What every saved record has."""

from contextlib import suppress
from datetime import datetime, timezone

from msgspec import Struct, field

from steadyrt.records.finding import Finding

FORMAT_VERSION = 1


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


class Record(Struct, kw_only=True, tag_field="kind"):
    format_version: int = FORMAT_VERSION
    created: str = field(default_factory=now)
    findings: list[Finding] = []
    command: list[str] | None = None
    """The words of the command line that made it. None for one that was made in Python."""
    call: str | None = None
    """The call that made it, if that was in Python."""

    @property
    def date(self) -> datetime | None:
        """`created`, in UTC and without a time zone, as the dates in files are."""
        with suppress(ValueError):
            return datetime.fromisoformat(self.created.removesuffix("Z")).replace(tzinfo=None)
        return None
