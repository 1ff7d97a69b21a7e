"""Numbers, versions and times as programs print them."""

import re
from datetime import datetime

# Each part is bounded, so that a search stays linear in a line of nothing but digits.
NUMBER = r"[0-9]{1,18}(?:\.[0-9]{0,20})?(?:[eE][-+]?[0-9]{1,2})?"
WHOLE = r"[0-9]{1,18}"
# Thirty years. Anything above is not a time, and its square could overflow.
MAX_MS = 1e12
EPOCH = datetime(1970, 1, 1)


def major_minor(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def parse_time(text: str, layout: str) -> datetime | None:
    try:
        return datetime.strptime(text, layout)
    except ValueError:
        return None
