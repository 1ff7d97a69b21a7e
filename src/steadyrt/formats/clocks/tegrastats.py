"""Reads the log of a Jetson's tegrastats, or only the GPU's part of its lines."""

import re
from datetime import datetime, timedelta

from steadyrt.formats import damage
from steadyrt.formats.clocks.readings import Reading, clock_log, to_time
from steadyrt.formats.numbers import EPOCH
from steadyrt.formats.saved_logs import restore
from steadyrt.formats.sources import run_names
from steadyrt.formats.text_file import TextFile
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import ClockLog

_CLOCKS = r"(\[[0-9, ]{1,60}\]|[0-9]{1,5})"
_FIRST = r"\S*(\d\d-\d\d-\d{4} |\d::|RAM \d)"
_WHOLE_LINE = re.compile(r"RAM [0-9]{1,9}/[0-9]{1,9}MB")
_GPU = re.compile(rf"GR3D2?(?:_FREQ ?| )(?=[0-9@])(?:([0-9]{{1,3}})%)?(?:@{_CLOCKS})?")
_PASTED = re.compile(rf"[| \t]{{0,9}}([0-9]{{1,3}}) ?%[|@ \t]{{1,20}}(?=[\[0-9]){_CLOCKS}[| \t]*$")
_SENSOR = re.compile(r"@-?[0-9.]+C|GR3D [0-9]")
_DATE = re.compile(r"(\d\d)-(\d\d)-(\d{4}) (\d\d):(\d\d):(\d\d)")
_UNIX_TIME = re.compile(r"\s*(\d{10})(?:\.(\d{1,9}))?::")
_OTHERS = {
    "memory_mhz": (re.compile(r"EMC(?:_FREQ)? ?(?:\d{1,3}%)?@(\d{1,5})"), 1),
    # A sensor that is off reads -256C.
    "temperature_c": (re.compile(r"(?:GPU|gpu)@(\d{1,3}(?:\.\d{1,6})?)C"), 1),
    "power_w": (re.compile(r"GPU[A-Z_]{0,12} ?(\d{1,6})(?:mW)?/\d"), 1e-3),
}


def is_tegrastats(file: TextFile) -> bool:
    lines = file.head.split("\n")
    return any(_WHOLE_LINE.search(line) or _gpu_fields(line) for line in lines)


def read_tegrastats(file: TextFile) -> Explanation:
    raw = [line for line in file.lines if _WHOLE_LINE.search(line)]
    if "MB" in file.head:
        file = restore(file, _FIRST, r"RAM \d|^RA|^\d+-", min_wrapped=1)
    lines = [line for line in file.lines if _WHOLE_LINE.search(line)]
    found = Explanation()
    # The temperatures follow the clocks, so lines of one width with none may end within a clock.
    one_width = any(len(form) > 1 and len(set(map(len, form))) == 1 for form in (raw, lines))
    fragments = sum(bool(_GPU.search(line)) and "RAM" not in line for line in file.lines)
    if lines and (fragments > 1 or (one_width and not _SENSOR.search(file.text))):
        found.findings.append(damage.cut_lines(file.name, lines[0]))
        lines = [line.rpartition(" ")[0] for line in lines]
    # A last line with no end and fewer fields than the first was cut, perhaps within a number.
    last = file.text.rpartition("\n")[2]
    cut = bool(lines) and 0 < len(last.split()) < len(lines[0].split()) and last.strip() != "^C"
    if cut and lines[-1] == last:
        lines[-1] = last.rpartition(" ")[0]
    if cut or file.cut_short:
        found.findings.append(damage.truncated(file.name, "the readings before the damage"))
    tables = [lines] if lines else _pasted_tables(file.lines)
    found.telemetry = list(map(_log, run_names(file.name, len(tables)), tables))
    return found


def _pasted_tables(lines: list[str]) -> list[list[str]]:
    """Split pasted lines into tables. Each heading that names the GPU's field starts one."""
    tables: list[list[str]] = [[]]
    for line in lines:
        if _gpu_fields(line):
            tables[-1].append(line)
        elif "GR3D" in line:
            tables.append([])
    return [table for table in tables if table]


def _gpu_fields(line: str) -> list[tuple[str, str]]:
    pasted = _PASTED.match(line)
    return (
        [(pasted[1], pasted[2])] if pasted else [pair for pair in _GPU.findall(line) if any(pair)]
    )


def _log(source: str, lines: list[str]) -> ClockLog:
    readings, every_clock = [], []
    for line in lines:
        values = {
            name: float(found[1]) * scale
            for name, (pattern, scale) in _OTHERS.items()
            if (found := pattern.search(line))
        }
        fields = _gpu_fields(line)
        # A clock of 0 is a GPC that is switched off.
        clocks = [int(mhz) for _, text in fields for mhz in re.findall(r"\d+", text) if int(mhz)]
        if clocks:
            values["gpu_mhz"] = float(clocks[0])
        if fields and fields[0][0]:
            values["busy_percent"] = float(fields[0][0])
        readings.append(Reading(_time(line[:80]), values))
        every_clock += clocks
    log = clock_log(source, "tegrastats", readings)
    log.time_is_utc = bool(_UNIX_TIME.match(lines[0])) and not _DATE.search(lines[0][:80])
    if every_clock:
        log.all_clocks_mhz = float(min(every_clock)), float(max(every_clock))
    return log


def _time(start: str) -> datetime | None:
    """Return a line's time. The date is preferred, because it is in local time, as trtexec's is."""
    if date := _DATE.search(start):
        month, day, year, *rest = date.groups()
        return to_time([year, month, day, *rest])
    epoch = _UNIX_TIME.match(start)
    return EPOCH + timedelta(seconds=float(f"{epoch[1]}.{epoch[2] or 0}")) if epoch else None
