"""--memPoolSize, whose unit suffixes each version of trtexec reads in its own way."""

import math
import re

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{0,15})?|\.[0-9]{1,15})\s*([KMG]i?B?|B)?", re.IGNORECASE)
_BYTES = {"B": 1, "K": 2**10, "M": 2**20, "G": 2**30}
_MIB = _BYTES["M"]


def meant_mib(size: str) -> float | None:
    """The size as a person reads it. A bare number is in MiB. None if it is no size."""
    if not (found := _SIZE.fullmatch(size)):
        return None
    return float(found[1]) * _BYTES[(found[2] or "M")[0].upper()] / _MIB


def trtexec_mib(size: str, library: str, version: str) -> float | None:
    """The size as this version's trtexec reads it. None where it refuses it, or is unknown."""
    found = _SIZE.fullmatch(size)
    release = tuple(map(int, re.findall(r"[0-9]+", version)[:2]))
    if not found or library != "TensorRT" or release < (8, 4):
        return None
    number, suffix = float(found[1]), found[2]
    if not suffix or release < (10, 0):
        return number
    # Only the last letter counts, so MiB means bytes.
    if (factor := _BYTES.get(suffix[-1].upper())) is None:
        return None
    # 10.0 multiplies by the unit, and then takes the result for MiB.
    return number * factor if release == (10, 0) else number * factor / _MIB


def misreading(pool: str, size: str, read_mib: float | None) -> tuple[str, str] | None:
    """What trtexec made of a size and how to write it, if that is not what the user meant."""
    meant = meant_mib(size)
    # A log gives six digits.
    if meant is None or read_mib is None or math.isclose(meant, read_mib, rel_tol=1e-5):
        return None
    read = f"{read_mib:,.10g} MiB"
    if read_mib < 1:
        count = round(read_mib * _MIB)
        read = "1 byte" if count == 1 else f"{count:,} bytes"
    return (
        f"reads --memPoolSize={pool}:{size} as {read}, and not as {meant:,.10g} MiB",
        f"Write --memPoolSize={pool}:{meant:.10g}. Every version reads a bare number as MiB.",
    )
