"""Tables of a GPU's readings: nvidia-smi's, jtop's, and those of people's own loggers."""

import csv
import re
from collections.abc import Iterator
from itertools import product

from steadyrt.errors import InputError
from steadyrt.formats import damage
from steadyrt.formats.clocks.gpus import find_gpus
from steadyrt.formats.clocks.layouts import ANY_LOGGER, COLUMNS, DMON, NVIDIA_SMI, Layout
from steadyrt.formats.clocks.readings import Reading, Row, clock_log, to_time
from steadyrt.formats.saved_logs import restore
from steadyrt.formats.sources import check_run_count
from steadyrt.formats.text_file import TextFile
from steadyrt.records.explanation import Explanation

QUERY = (
    "nvidia-smi --query-gpu=timestamp,index,clocks.sm,utilization.gpu,power.draw,temperature.gpu,"
    "clocks_throttle_reasons.active --format=csv -lms 100"
)
_REASON_BITS = {"sw_power_cap": 0x4, "hw_slowdown": 0x8, "sync_boost": 0x10, "pviol": 0x4}
_REASON_BITS |= {"sw_thermal_slowdown": 0x20, "hw_thermal_slowdown": 0x40, "tviol": 0x20}
_REASON_BITS |= {"hw_power_brake_slowdown": 0x80}
_VALUE = re.compile(r"([0-9]{1,10}(?:[.,][0-9]{1,20})?)\s?°?([A-Za-z%]*)")
_TIME = re.compile(r"(\d{4})[/-]?(\d\d)[/-]?(\d\d)[ T](\d\d):(\d\d):(\d\d)(?:[.,](\d{1,9}))?")
_BY_UNIT = {"%": "utilization.gpu", "MHz": "clocks.sm", "W": "power.draw"}
_FIRST = r"(?<!, )(timestamp|index|name|[a-z_]+\.[a-z_.]+)( \[.{1,4}\])?, |# ?(gpu|Date|Time) "
_NO_READING = re.compile(r"(?i)\s*#|\W*(total|sum|mean|average|avg|min|max|median)\b")
_ROW_START = r"^(timestamp|\d{4}[/-]\d\d[/-])"


def read_clock_table(file: TextFile, layout: Layout) -> Explanation | None:
    """One log for each GPU. None if the file has no such heading."""
    bare = restore(file, _FIRST, "") if layout in (NVIDIA_SMI, DMON) else file
    if not any(_heading(line, layout) for line in bare.head.split("\n")):
        return None
    lines = list(_rows(bare, layout))
    if None in lines[:-1]:
        joined = list(_rows(restore(file, _FIRST, _ROW_START, least=1), layout))
        lines = joined if joined and None not in joined else lines
    rows = list(filter(None, lines))
    if not rows and layout is not ANY_LOGGER:
        raise InputError(f"{file.name} has {layout.format}'s heading, but no whole row under it.")
    readings = list(map(_state, rows))
    used = _add_values(readings, rows, layout)
    if layout is ANY_LOGGER and not re.search("gpu|gr3d|sm_", " ".join(used)):
        return None
    by_gpu: dict[str, list[int]] = {}
    for number, gpu in enumerate(find_gpus(file.name, rows, readings, layout)):
        by_gpu.setdefault(gpu, []).append(number)
    check_run_count(file.name, len(by_gpu))
    found = Explanation()
    for gpu, own in by_gpu.items():
        source = file.name if len(by_gpu) == 1 else f"{file.name} (GPU {gpu})"
        log = clock_log(source, layout.format, [readings[number] for number in own])
        log.device, log.gpu = rows[own[0]].get("name"), gpu if len(by_gpu) > 1 else None
        log.columns = used if layout is ANY_LOGGER else []
        found.telemetry.append(log)
    found.findings += damage.skipped(file.name, lines[:-1].count(None), "a row that lacks cells")
    if file.cut_short or lines[-1] is None:
        found.findings.append(damage.truncated(file.name, f"{len(rows):,} readings"))
    return found


def read_without_heading(file: TextFile) -> Explanation | None:
    """nvidia-smi's noheader. Of several columns in one unit, all but one must be constant."""
    if not re.match(r"[^\n]*, [0-9.]{1,9} (MHz|MiB|W|%)[,\n]", file.head):
        return None
    first = file.head.partition("\n")[0]
    rows = [line.split(", ") for line in file.lines if line.count(", ") == first.count(", ")]
    columns = list(zip(*(rows[:-1] or rows), strict=True))
    names = ["timestamp" if _TIME.match(cells[0]) else "other" for cells in columns]
    is_clear = bool(re.search(r"^\d{4}/|\d (MiB|MHz)\b", first))
    for unit, name in _BY_UNIT.items():
        if own := [n for n, cells in enumerate(columns) if cells[0].endswith(f" {unit}")]:
            chosen = [n for n in own if len(own) == 1 or len(set(columns[n])) > 1]
            is_clear &= len(chosen) == 1
            names[(chosen or own)[0]] = name
    for number, cells in enumerate(columns):
        count = len(set(cells))
        if 1 < count < len(cells) and all(c == str(n % count) for n, c in enumerate(cells)):
            names[number] = "index"
    whole = TextFile(file.name, f"{', '.join(names)}\n{file.text}", file.cut_short)
    if is_clear and (found := read_clock_table(whole, NVIDIA_SMI)):
        for log in found.telemetry:
            log.columns = [f"{n + 1} as {name}" for n, name in enumerate(names) if "." in name]
        return found
    raise InputError(
        f"{file.name} looks like nvidia-smi's CSV without its heading, and the units do not tell "
        "its columns apart. Add the list given to --query-gpu as its first line, or record it "
        f"without noheader: {QUERY}"
    )


def _heading(line: str, layout: Layout) -> tuple[str | None, list[str]] | None:
    """The separator and the names of the columns, if the line holds those."""
    line = line[:4000].lower()
    if not re.search(layout.heading, line) or re.search(r"nvidia-smi|[,;\t] ?[\d.]+[,;\t]", line):
        return None
    if layout is DMON:
        return None, line.replace("#", " ").split()
    separator = next((mark for mark in "\t;|" if mark in line), ",")
    cells = _cells(re.sub(r"clocks_\w+_reasons\.", "", line), separator)
    names = ["_".join(re.findall("[a-z0-9]+|%", cell)) for cell in cells]
    return None if line.lstrip().startswith("#") else (separator, names)


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _rows(file: TextFile, layout: Layout) -> Iterator[Row | None]:
    """None for a row that lacks cells. Sentences, comments and totals are passed over."""
    separator, names = None, list[str]()
    width = 0
    for number, line in enumerate(file.lines, 1):
        if heading := _heading(line, layout):
            separator, names = heading
            if "pid" in names and layout is DMON:
                raise InputError(
                    f"{file.name} lists processes, as nvidia-smi pmon does, and holds no clocks. "
                    f"Record this instead: {QUERY}"
                )
        elif names and re.search(r"\d", line) and not _NO_READING.match(line):
            cells = _cells(line, separator) if separator else line.split()
            is_text = not (separator and any(map(_VALUE.fullmatch, cells)))
            if is_text and re.search("[a-z]{2} [a-z]{2}" if separator else "[A-Za-z]{2}", line):
                continue
            # A last line with no end, whose last cell is shorter than the one above, was cut.
            ends = number < len(file.lines) or file.text.endswith("\n") or len(cells[-1]) >= width
            width = len(cells[-1])
            whole = len(cells) == len(names) and ends
            yield dict(zip(names, cells, strict=True)) if whole else None


def _state(row: Row) -> Reading:
    """Its time, and why the clock was held down."""
    values = {}
    if mask := re.fullmatch(r"0x[0-9a-fA-F]{1,16}", row.get("active", "")):
        values["throttle_bits"] = float(int(mask[0], 16) & 0xFFFF)
    elif reasons := row.keys() & _REASON_BITS:
        active = {_REASON_BITS[name] for name in reasons if re.match("Active|[1-9]", row[name])}
        values["throttle_bits"] = float(sum(active))
    times = (row[name] for name in ("timestamp", "datetime", "date", "time") if name in row)
    stamp = _TIME.match(" ".join(times))
    return Reading(to_time(stamp.groups()[:6], stamp[7]) if stamp else None, values)


def _add_values(readings: list[Reading], rows: list[Row], layout: Layout) -> list[str]:
    """From the columns whose name, unit and values fit. Gives their names."""
    names, used = dict.fromkeys(name for row in rows for name in row), dict[str, str]()
    for (column, (scales, largest)), patterns in zip(COLUMNS.items(), layout.names, strict=True):
        usual = next((unit for unit in layout.unstated_units.split() if unit in scales), "")
        for pattern, name in product(patterns.split(), names):
            if not (named := re.fullmatch(f"{pattern}(_(?P<unit>{'|'.join(scales)}))?", name)):
                continue
            # 5,205 mW or 1.410 MHz: a spreadsheet may have marked the thousands.
            if (named["unit"] or usual) in ("mw", "mhz") and any(
                re.fullmatch(r"[1-9]\d?[., ]\d{3}", row.get(name, "")) for row in rows
            ):
                continue
            values = {
                number: float(cell[1].replace(",", ".")) * scale
                for number, row in enumerate(rows)
                if (cell := _VALUE.fullmatch(row.get(name, "")))
                and (scale := scales.get(cell[2].lower() or named["unit"] or usual))
            }
            most = max(values.values(), default=largest + 1)
            # Some loggers give a load as a share of 1.
            is_share = column == "busy_percent" and 0 < most <= 1 and not named["unit"]
            if layout is not ANY_LOGGER or not (column in used or most > largest or is_share):
                used[column] = name
                for number, value in values.items():
                    readings[number].values.setdefault(column, value)
    return list(used.values())
