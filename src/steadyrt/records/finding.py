"""Something that the user should know about a result."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    id: str
    severity: Literal["info", "warning", "error"]
    message: str
    remedy: str
