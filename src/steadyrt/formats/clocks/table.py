"""Reads tables of a GPU's readings, from nvidia-smi, jtop and users' own loggers."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from steadyrt.errors import InputError
from steadyrt.formats import damage
from steadyrt.formats.clocks.readings import Reading, clock_log, to_time
from steadyrt.formats.saved_logs import restore
from steadyrt.formats.sources import check_run_count
from steadyrt.formats.text_file import TextFile
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import ClockFormat

_Row = dict[str, str]
_SMI_COMMAND = (
    "nvidia-smi --query-gpu=timestamp,index,clocks.sm,utilization.gpu,power.draw,temperature.gpu,"
    "clocks_throttle_reasons.active --format=csv -lms 100"
)
_REASON_BITS = {"sw_power_cap": 0x4, "hw_slowdown": 0x8, "sync_boost": 0x10, "pviol": 0x4}
_REASON_BITS |= {"sw_thermal_slowdown": 0x20, "hw_thermal_slowdown": 0x40, "tviol": 0x20}
_REASON_BITS |= {"hw_power_brake_slowdown": 0x80}
_VALUE = re.compile(r"([0-9]{1,10}(?:[.,][0-9]{1,20})?)\s?°?([A-Za-z%]*)")
_LIKE_THOUSANDS = re.compile(r"[1-9]\d?[., ]\d{3}")
_TIME = re.compile(r"(\d{4})[/-]?(\d\d)[/-]?(\d\d)[ T](\d\d):(\d\d):(\d\d)(?:[.,](\d{1,9}))?")
_BY_UNIT = {"%": "utilization.gpu", "MHz": "clocks.sm", "W": "power.draw"}
_FIRST = r"(?<!, )(timestamp|index|name|[a-z_]+\.[a-z_.]+)( \[.{1,4}\])?, |# ?(gpu|Date|Time) "
_NO_READING = re.compile(r"(?i)\s*#|\W*(total|sum|mean|average|avg|min|max|median)\b")
_ROW_START = r"^(timestamp|\d{4}[/-]\d\d[/-])"
_MAX_GPUS = 16
_MIXED = "seems to mix several GPUs. Record each GPU's number: for nvidia-smi, add index."
_HERTZ = {"mhz": 1, "ghz": 1e3, "khz": 1e-3, "hz": 1e-6}
# The columns of `Telemetry`, each with its units and its largest plausible value.
_COLUMNS: dict[str, tuple[dict[str, float], float]] = {
    "gpu_mhz": (_HERTZ, 1e4),
    "memory_mhz": (_HERTZ, 1e5),
    "power_w": ({"w": 1, "watts": 1, "mw": 1e-3}, 3e3),
    "temperature_c": ({"c": 1, "celsius": 1}, 130),
    "busy_percent": ({"%": 1, "pct": 1, "percent": 1}, 100),
}


class _ToolColumns(NamedTuple):
    """What a tool calls its columns. The names are in lower case, joined by `_`."""

    format: ClockFormat
    heading: str
    names: tuple[str, str, str, str, str]
    """For each of `_COLUMNS`, patterns without the unit, separated by spaces, the best first."""
    unstated_units: str = "% c mhz w"
    gpu_names: str = "index gpu uuid pci_bus_id serial"


NVIDIA_SMI = _ToolColumns(
    "nvidia-smi",
    r"\b(clocks(_\w{5,8}_reasons)?\.\w|utilization\.gpu|power\.draw|temperature\.gpu|memory\.used)",
    (
        "clocks(_current)?_sm clocks(_current)?_gr(aphics)?",
        "clocks(_current)?_mem(ory)?",
        "power_draw power_draw_average power_draw_instant",
        "temperature_gpu",
        "utilization_gpu",
    ),
)
DMON = _ToolColumns(
    "dmon", r"^\s*#(?=.*\bgpu\b).*\s(sm|pwr|pclk)\b", ("pclk", "mclk", "pwr", "g?temp", "sm")
)
_JTOP_HEADING = r"^(?=.*\b(uptime|nvp model|temp gpu)\b)(?=.*\bcpu1\b).*[,;\t]\W?gpu1?\b"
JTOP = _ToolColumns(
    "jtop", _JTOP_HEADING, ("", "", r"power_\w*gpu\w*", "temp_gpu", "gpu1?"), "% c mw", ""
)
_GPU, _CLOCK = "(gpu0?|gr3d)_?", "(freq(uency)?|clock|clk)"
_LOAD, _POWER = "(util(i[sz]ation)?|load|usage|busy)", "power(_draw|_usage|_inst)?"
# Users' own loggers. Without a column of times, the rows may be results and not readings.
ANY_LOGGER = _ToolColumns(
    "table",
    r"^(?=.*(gpu|gr3d))(.*[,;\t|])?\W*(t|ts|time(stamp)?|date(time)?|elapsed|seconds|sample)(\b|_)",
    (
        f"({_GPU})?(sm|graphics|core)_{_CLOCK} {_GPU}{_CLOCK}?",
        f"({_GPU})?(mem(ory)?|emc)(_{_CLOCK})?",
        f"{_GPU}{_POWER} {_POWER}_gpu {_POWER}",
        f"{_GPU}temp(erature)? temp(erature)?(_gpu)?",
        f"{_GPU}{_LOAD} {_LOAD}_gpu ({_GPU}|gr3d_freq)(?=_[%p])",
    ),
    "% c",
    "gpu_id gpu_index gpu_idx index_gpu gpu device_id device uuid",
)


def read_tool_table(file: TextFile) -> Explanation | None:
    """Read the table of nvidia-smi or jtop, or return None if the file is neither."""
    tables = (read_clock_table(file, layout) for layout in (NVIDIA_SMI, DMON, JTOP))
    return next(filter(None, tables), None) or _read_without_heading(file)


def read_clock_table(file: TextFile, layout: _ToolColumns) -> Explanation | None:
    """Return a log for each GPU, or None if the file lacks this layout's heading."""
    unprefixed = restore(file, _FIRST, "") if layout in (NVIDIA_SMI, DMON) else file
    if not any(_heading(line, layout) for line in unprefixed.head.split("\n")):
        return None
    lines = list(_rows(unprefixed, layout))
    if None in lines[:-1]:
        joined = list(_rows(restore(file, _FIRST, _ROW_START, min_wrapped=1), layout))
        lines = joined if joined and None not in joined else lines
    rows = list(filter(None, lines))
    if not rows and layout is not ANY_LOGGER:
        raise InputError(f"{file.name} has {layout.format}'s heading, but no complete row.")
    readings = list(map(_time_and_throttling, rows))
    used, unclear = _add_values(readings, rows, layout)
    if layout is ANY_LOGGER and not re.search("gpu|gr3d|sm_", " ".join(used)):
        return None
    by_gpu: dict[str, list[int]] = {}
    for number, gpu in enumerate(_find_gpus(file.name, rows, readings, layout)):
        by_gpu.setdefault(gpu, []).append(number)
    check_run_count(file.name, len(by_gpu))
    found = Explanation(findings=[damage.unclear_column(file.name, *column) for column in unclear])
    for gpu, numbers in by_gpu.items():
        source = file.name if len(by_gpu) == 1 else f"{file.name} (GPU {gpu})"
        log = clock_log(source, layout.format, [readings[number] for number in numbers])
        log.device, log.gpu = rows[numbers[0]].get("name"), gpu if len(by_gpu) > 1 else None
        log.columns = used if layout is ANY_LOGGER else []
        found.telemetry.append(log)
    found.findings += damage.skipped(file.name, lines[:-1].count(None), "a row that lacks cells")
    if file.cut_short or lines[-1] is None:
        found.findings.append(damage.truncated(file.name, f"{len(rows):,} readings"))
    return found


def _read_without_heading(file: TextFile) -> Explanation | None:
    """Read nvidia-smi's noheader format. Of several columns in one unit, only one may vary."""
    if not re.match(r"[^\n]*, [0-9.]{1,9} (MHz|MiB|W|%)[,\n]", file.head):
        return None
    first = file.head.partition("\n")[0]
    rows = [line.split(", ") for line in file.lines if line.count(", ") == first.count(", ")]
    columns = list(zip(*(rows[:-1] or rows), strict=True))
    names = ["timestamp" if _TIME.match(cells[0]) else "other" for cells in columns]
    is_clear = bool(re.search(r"^\d{4}/|\d (MiB|MHz)\b", first))
    for unit, name in _BY_UNIT.items():
        if in_unit := [n for n, cells in enumerate(columns) if cells[0].endswith(f" {unit}")]:
            chosen = [n for n in in_unit if len(in_unit) == 1 or len(set(columns[n])) > 1]
            is_clear &= len(chosen) == 1
            names[(chosen or in_unit)[0]] = name
    for number, cells in enumerate(columns):
        count = len(set(cells))
        if 1 < count < len(cells) and all(c == str(n % count) for n, c in enumerate(cells)):
            names[number] = "index"
    with_heading = TextFile(file.name, f"{', '.join(names)}\n{file.text}", file.cut_short)
    if is_clear and (found := read_clock_table(with_heading, NVIDIA_SMI)):
        for log in found.telemetry:
            log.columns = [f"{n + 1} as {name}" for n, name in enumerate(names) if "." in name]
        return found
    raise InputError(
        f"{file.name} looks like nvidia-smi's CSV without its heading, and the units do not "
        "identify its columns. Add the list given to --query-gpu as its first line, or record it "
        f"without noheader: {_SMI_COMMAND}"
    )


def _heading(line: str, layout: _ToolColumns) -> tuple[str | None, list[str]] | None:
    """Return the separator and the column names, if the line is a heading."""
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


def _rows(file: TextFile, layout: _ToolColumns) -> Iterator[_Row | None]:
    """Yield the rows, and None for a row that lacks cells. Skip sentences, comments and totals."""
    separator, names = None, list[str]()
    width = 0
    for number, line in enumerate(file.lines, 1):
        if heading := _heading(line, layout):
            separator, names = heading
            if "pid" in names and layout is DMON:
                raise InputError(
                    f"{file.name} lists processes, as nvidia-smi pmon does, and has no clocks. "
                    f"Record this instead: {_SMI_COMMAND}"
                )
        elif names and re.search(r"\d", line) and not _NO_READING.match(line):
            cells = _cells(line, separator) if separator else line.split()
            is_text = not (separator and any(map(_VALUE.fullmatch, cells)))
            if is_text and re.search("[a-z]{2} [a-z]{2}" if separator else "[A-Za-z]{2}", line):
                continue
            # A last line with no end, whose last cell is shorter than the one above, was cut.
            has_end = number < len(file.lines) or file.text.endswith("\n")
            is_complete = len(cells) == len(names) and (has_end or len(cells[-1]) >= width)
            width = len(cells[-1])
            yield dict(zip(names, cells, strict=True)) if is_complete else None


def _time_and_throttling(row: _Row) -> Reading:
    values = {}
    if mask := re.fullmatch(r"0x[0-9a-fA-F]{1,16}", row.get("active", "")):
        values["throttle_bits"] = float(int(mask[0], 16) & 0xFFFF)
    elif reasons := row.keys() & _REASON_BITS:
        active = {_REASON_BITS[name] for name in reasons if re.match("Active|[1-9]", row[name])}
        values["throttle_bits"] = float(sum(active))
    times = (row[name] for name in ("timestamp", "datetime", "date", "time") if name in row)
    stamp = _TIME.match(" ".join(times))
    return Reading(to_time(stamp.groups()[:6], stamp[7]) if stamp else None, values)


def _add_values(
    readings: list[Reading], rows: list[_Row], layout: _ToolColumns
) -> tuple[list[str], list[tuple[str, str]]]:
    """Add the values of the columns whose name, unit and range fit, and return their names.

    Also return the name and one cell of each column that may have thousands separators.
    """
    unclear = {}
    names, used = dict.fromkeys(name for row in rows for name in row), dict[str, str]()
    for (column, (scales, largest)), patterns in zip(_COLUMNS.items(), layout.names, strict=True):
        default_unit = next((unit for unit in layout.unstated_units.split() if unit in scales), "")
        for pattern, name in product(patterns.split(), names):
            if not (named := re.fullmatch(f"{pattern}(_(?P<unit>{'|'.join(scales)}))?", name)):
                continue
            # 5,205 mW or 1.410 MHz: a spreadsheet may have added a thousands separator.
            grouped = filter(_LIKE_THOUSANDS.fullmatch, (row.get(name, "") for row in rows))
            if (named["unit"] or default_unit) in ("mw", "mhz") and (example := next(grouped, "")):
                unclear[name] = example
                continue
            values = {
                number: float(cell[1].replace(",", ".")) * scale
                for number, row in enumerate(rows)
                if (cell := _VALUE.fullmatch(row.get(name, "")))
                and (scale := scales.get(cell[2].lower() or named["unit"] or default_unit))
            }
            highest = max(values.values(), default=largest + 1)
            # Some loggers give a load as a fraction of 1.
            is_share = column == "busy_percent" and 0 < highest <= 1 and not named["unit"]
            if layout is not ANY_LOGGER or not (column in used or highest > largest or is_share):
                used[column] = name
                for number, value in values.items():
                    readings[number].values.setdefault(column, value)
    return list(used.values()), list(unclear.items())


def _find_gpus(
    name: str, rows: list[_Row], readings: list[Reading], layout: _ToolColumns
) -> list[str]:
    """Return each row's GPU: from a column, or else from the rows' times."""
    keys = layout.gpu_names.split()
    gpus = [next((row[key] for key in keys if key in row), "") for row in rows]
    counts = Counter(gpus).values()
    if any(gpus) and (layout is not ANY_LOGGER or min(counts) >= max(2, max(counts) - 1)):
        return gpus
    times = [reading.time for reading in readings if reading.time]
    if layout is NVIDIA_SMI and len(times) == len(rows) > 2 and any(t.microsecond for t in times):
        # nvidia-smi reads the GPUs in order, some ms apart, and then waits.
        gaps_ms = np.abs(np.diff(np.array(times, "datetime64[ms]")).astype(float))
        starts = np.flatnonzero(gaps_ms > min(np.percentile(gaps_ms, 95) / 3, 90)) + 1
        sizes = np.diff([0, *starts, len(times)])
        if len(starts) and 1.5 < np.median(sizes) <= _MAX_GPUS:
            if sizes[:-1].min() < sizes.max():
                raise InputError(f"{name} {_MIXED}")
            return [str(row % sizes[0]) for row in range(len(rows))]
    # One GPU's reading is more like the next than like a later one.
    for column in ("gpu_mhz", "temperature_c"):
        values = np.array([r.values[column] for r in readings if column in r.values])
        lags = range(1, min(len(values) // 4, _MAX_GPUS) + 1)
        steps = [np.abs(values[lag:] - values[:-lag]).mean() for lag in lags]
        if steps and 4 * min(steps) + 1 < steps[0]:
            raise InputError(f"{name} {_MIXED}")
    return [row.get("name", "") if layout is NVIDIA_SMI else "" for row in rows]
