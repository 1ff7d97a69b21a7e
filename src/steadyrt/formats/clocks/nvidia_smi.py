"""The logs of `nvidia-smi --query-gpu --format=csv` and `nvidia-smi dmon`."""

import csv
import re
from collections.abc import Iterator
from typing import Literal

from steadyrt.errors import InputError
from steadyrt.formats import damage
from steadyrt.formats.clocks.readings import Reading, clock_log, to_time
from steadyrt.formats.sources import check_run_count
from steadyrt.formats.text_file import TextFile
from steadyrt.records.explanation import Explanation

QUERY = (
    "nvidia-smi --query-gpu=timestamp,index,clocks.sm,utilization.gpu,power.draw,temperature.gpu,"
    "clocks_throttle_reasons.active --format=csv -lms 100"
)
_FIELD = re.compile(
    r"(?i)\b(clocks(_\w{5,8}_reasons)?\.\w|utilization\.gpu|power\.draw|temperature\.gpu|memory\.used)"
)
# Each column's names, the best first.
_COLUMNS = {
    "gpu_mhz": ("clocks.sm", "clocks.graphics", "clocks.gr", "pclk"),
    "memory_mhz": ("clocks.memory", "clocks.mem", "mclk"),
    "power_w": ("power.draw", "power.draw.average", "power.draw.instant", "pwr"),
    "temperature_c": ("temperature.gpu", "gtemp", "temp"),
    "busy_percent": ("utilization.gpu", "sm"),
}
_REASON_BITS = {
    "reasons.sw_power_cap": 0x4,
    "reasons.hw_slowdown": 0x8,
    "reasons.sync_boost": 0x10,
    "reasons.sw_thermal_slowdown": 0x20,
    "reasons.hw_thermal_slowdown": 0x40,
    "reasons.hw_power_brake_slowdown": 0x80,
    "pviol": 0x4,
    "tviol": 0x20,
}
_GPU_KEYS = ("index", "gpu", "uuid", "pci.bus_id")
_VALUE = re.compile(r"([0-9]{1,9}(?:[.,][0-9]{1,9})?)\s?(?:MHz|W|%|C)?")
_TIME = re.compile(r"(\d{4})[/-]?(\d\d)[/-]?(\d\d)[ T](\d\d):(\d\d):(\d\d)(?:[.,](\d{1,9}))?")


def is_nvidia_smi(file: TextFile) -> bool:
    return any(_heading(line) for line in file.head.split("\n"))


def read_nvidia_smi(file: TextFile) -> Explanation:
    """One log for each GPU."""
    by_gpu: dict[str, list[dict[str, str]]] = {}
    tool: Literal["nvidia-smi", "dmon"] = "nvidia-smi"
    rows = list(_rows(file))
    cut = file.cut_short or (bool(rows) and rows[-1] is None)
    for row in filter(None, rows):
        tool = "dmon" if "gpu" in row else tool
        by_gpu.setdefault(next((row[key] for key in _GPU_KEYS if key in row), ""), []).append(row)
    if not by_gpu:
        raise InputError(f"{file.name} has nvidia-smi's heading, but no readings under it.")
    check_run_count(file.name, len(by_gpu))
    found = Explanation()
    for gpu, own in by_gpu.items():
        source = file.name if len(by_gpu) == 1 else f"{file.name} (GPU {gpu})"
        found.telemetry.append(clock_log(source, tool, list(map(_reading, own))))
        found.telemetry[-1].device = own[0].get("name")
        found.telemetry[-1].gpu = gpu if len(by_gpu) > 1 else None
    found.findings += damage.skipped(file.name, rows[:-1].count(None), "a row that lacks cells")
    if cut:
        held = sum(map(len, by_gpu.values()))
        found.findings.append(damage.truncated(file.name, f"{held:,} readings"))
    return found


def _heading(line: str) -> tuple[str | None, list[str]] | None:
    """The separator and the names of the columns, if the line holds those."""
    if line.lstrip().startswith("#"):
        words = line.lower().replace("#", " ").split()
        return (None, words) if "gpu" in words and {"sm", "pwr", "pclk"} & set(words) else None
    if not _FIELD.search(line) or "nvidia-smi" in line:
        return None
    separator = next((mark for mark in "\t;|" if mark in line), ",")
    names = (cell.partition("[")[0].strip().lower() for cell in _cells(line, separator))
    return separator, [re.sub(r"^clocks_\w+_(?=reasons)|\.current", "", name) for name in names]


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _rows(file: TextFile) -> Iterator[dict[str, str] | None]:
    """None for a row that lacks cells."""
    separator, names = None, list[str]()
    width = 0
    for number, line in enumerate(file.lines, 1):
        if heading := _heading(line):
            separator, names = heading
            if "pid" in names:
                raise InputError(
                    f"{file.name} lists processes, as nvidia-smi pmon does, and holds no clocks. "
                    f"Record this instead: {QUERY}"
                )
        elif names and re.search(r"\d", line) and not line.lstrip().startswith("#"):
            cells = _cells(line, separator) if separator else line.split()
            # A last line with no end, whose last cell is shorter than the one above, was cut.
            ends = number < len(file.lines) or file.text.endswith("\n") or len(cells[-1]) >= width
            width = len(cells[-1]) if cells else 0
            whole = len(cells) == len(names) and ends
            yield dict(zip(names, cells, strict=True)) if whole else None


def _reading(row: dict[str, str]) -> Reading:
    values = {}
    for column, names in _COLUMNS.items():
        if found := next(filter(None, (_VALUE.fullmatch(row.get(n, "")) for n in names)), None):
            values[column] = float(found[1].replace(",", "."))
    if mask := re.fullmatch(r"0x[0-9a-fA-F]{1,16}", row.get("reasons.active", "")):
        values["throttle_bits"] = float(int(mask[0], 16) & 0xFFFF)
    elif reasons := row.keys() & _REASON_BITS:
        active = {_REASON_BITS[name] for name in reasons if re.match("Active|[1-9]", row[name])}
        values["throttle_bits"] = float(sum(active))
    stamp = _TIME.match(row.get("timestamp") or f"{row.get('date')} {row.get('time')}")
    return Reading(to_time(stamp.groups()[:6], stamp[7]) if stamp else None, values)
