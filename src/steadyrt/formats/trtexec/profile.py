"""trtexec's layer times: the file that --exportProfile writes, and the table of --dumpProfile."""

import json
import re
from typing import Any

from steadyrt.errors import InputError
from steadyrt.formats import damage
from steadyrt.formats.files import valid_unicode
from steadyrt.formats.json_text import Members, check_depth
from steadyrt.formats.numbers import MAX_MS, NUMBER, WHOLE
from steadyrt.formats.sources import run_names
from steadyrt.formats.text_file import TextFile
from steadyrt.records.explanation import Explanation
from steadyrt.records.layers import LayerTime, Profile

_ENTRY = re.compile(r'\{\s*"(?=(?:name|count|timeMs)"\s*:)')
_NAME = re.compile(r'name"\s*:\s*"(.*)",\s*"timeMs"', re.DOTALL)
_VALUE = re.compile(
    rf'(count|timeMs|averageMs|medianMs|percentage)"\s*:\s*({NUMBER})(?=\s*(?:,\s*"|}}))'
)
_HEADING = re.compile(rf"=== Profile \(({WHOLE}) iterations")
_NUMBER = re.compile(NUMBER)


def read_profiles(file: TextFile) -> Explanation:
    """Read the profiles in a file. Each count starts one, since people append runs to a file."""
    check_depth(file)
    members = Members(file.text, file.text.find("[") + 1)
    entries, complete = [entry for entry in members if isinstance(entry, dict)], True
    if not members.complete or file.text[members.position :].strip():
        entries = _parse_unescaped(file.text)
        complete = file.text.rpartition("}")[2].lstrip().startswith("]")
    profiles: list[Profile] = []
    for entry in entries:
        count, layer = _number(entry, "count"), _layer(entry)
        if count is not None or (layer and not profiles):
            iterations = None if count is None else int(count)
            profiles.append(Profile(source="", iterations=iterations, layers=[]))
        if layer:
            profiles[-1].layers.append(layer)
        elif count is None and profiles:
            profiles[-1].complete = False
    if not profiles:
        raise InputError(f"{file.name} starts like trtexec's profile, but has no complete entry.")
    found = Explanation(profiles=profiles)
    profiles[-1].complete &= complete and not file.cut_short
    for source, profile in zip(run_names(file.name, len(profiles)), profiles, strict=True):
        profile.source = source
        if not profile.complete:
            found.findings.append(damage.truncated(source, f"{len(profile.layers):,} layers"))
    return found


def _parse_unescaped(text: str) -> list[dict[str, Any]]:
    """Parse the entries by pattern: trtexec does not escape names, which can break the JSON."""
    entries = []
    for piece in _ENTRY.split(text)[1:]:
        name = _NAME.match(piece)
        values = _VALUE.findall(piece, name.end(1) if name else 0)
        entry: dict[str, Any] = {key: float(value) for key, value in values}
        entries.append(entry | {"name": name[1]} if name else entry)
    return entries


def _number(entry: dict[str, Any], key: str) -> float | None:
    value = entry.get(key)
    return float(value) if isinstance(value, int | float) and 0 <= value <= MAX_MS else None


def _layer(entry: dict[str, Any]) -> LayerTime | None:
    name, average = entry.get("name"), _number(entry, "averageMs")
    if average is None:
        return None
    name = "(no name)" if name is None else str(name)
    total, median, percent = (_number(entry, key) for key in ("timeMs", "medianMs", "percentage"))
    return LayerTime(valid_unicode(name), average, total, median, percent)


def read_profile_table(texts: list[str]) -> Profile | None:
    start = next((index for index, text in enumerate(texts) if _HEADING.match(text)), None)
    if start is None:
        return None
    iterations = int(_HEADING.findall(texts[start])[0])
    profile = Profile(source="", iterations=iterations, layers=[], complete=False)
    count, name_first = 0, False
    for text in texts[start + 1 :]:
        if not count:
            if "Layer" in text and "Time" in text:
                count, name_first = 4 if "Median" in text else 3, text.startswith("Layer")
            continue
        cells = text.rsplit(None, count) if name_first else text.split(None, count)
        if len(cells) <= count:
            continue
        name = cells.pop(0 if name_first else -1)
        if name == "Total":
            # Each total is rounded, perhaps to two decimals.
            total = sum(layer.total_ms or 0 for layer in profile.layers) + len(profile.layers) / 100
            profile.complete = bool(_NUMBER.fullmatch(cells[0])) and total * 1.001 > float(cells[0])
            break
        if all(map(_NUMBER.fullmatch, cells)):
            total, average, *_, percent = map(float, cells)
            median = float(cells[2]) if count == 4 else None
            profile.layers.append(LayerTime(name, average, total, median, percent))
    return profile


def format_profile(profile: Profile) -> bytes:
    """Format a profile as TensorRT 8.4 does, but with escaped names, so that it is valid JSON."""
    entries = []
    for layer in profile.layers:
        figures = {"timeMs": layer.total_ms, "averageMs": layer.average_ms}
        figures |= {"medianMs": layer.median_ms, "percentage": layer.percent}
        known = (f'"{name}" : {value:g}' for name, value in figures.items() if value is not None)
        entries.append(f', {{ "name" : {json.dumps(layer.name)}, {", ".join(known)} }}\n')
    return f'[\n  {{ "count" : {profile.iterations} }}\n{"".join(entries)}]\n'.encode()
