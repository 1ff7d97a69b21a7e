"""When a run was made, by the timestamps in its file or by a date in its name.

A file's modification time is not used: copying a folder changes it.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import PurePath

from steadyrt.formats.numbers import EPOCH, parse_time
from steadyrt.formats.tables.table import RawTable
from steadyrt.formats.text_file import TextFile
from steadyrt.records.file_run import FileRun

_EDGE_LENGTH = 4000
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_CLOCK = r"(?:, |[- T_] ?)\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?: [AP]M)?"
_DATE = re.compile(
    rf"(?<![\d.])(?:(?P<day_first>\d\d?\.\d\d?\.20\d\d){_CLOCK}"
    rf"|(?:20\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]20\d\d){_CLOCK}"
    rf"|(?:{_MONTH} \d\d?,|\d\d?[ -]{_MONTH})[ -]20\d\d{_CLOCK}"
    rf"|{_MONTH} +\d\d?{_CLOCK}(?: [A-Z]{{2,5}})? 20\d\d)"
)
_DATE_IN_NAME = re.compile(r"(?<!\d)20\d\d[-_]?\d\d[-_]?\d\d[-_T ]?\d\d[-_:]?\d\d[-_:]?\d\d(?!\d)")
_TIMESTAMP_HEADING = re.compile(r"(?i)time|stamp|date|epoch|unix|start|^ts?(?![a-z])")
# The years 2014 to 2049.
_UNIX_S = (1.4e9, 2.5e9)
_DAY_S, _SPREADSHEET_DAYS_TO_1970 = 86_400, 25_569


def set_dates(runs: Sequence[FileRun], file: TextFile) -> None:
    """Set the date of the first and the last run in a file, unless the runs have dates."""
    if not runs or any(run.date or run.inference_ended for run in runs):
        return
    found = [*_DATE.finditer(file.text[:_EDGE_LENGTH]), *_DATE.finditer(file.text[-_EDGE_LENGTH:])]
    first, last = map(_parse_date, (found[0], found[-1])) if found else (None, None)
    if first == last:
        # A single date in the text may be the release date of a library.
        runs[0].date = _from_name(file.name) or first
    else:
        runs[0].date, runs[-1].date = first, last or first


def _parse_date(found: re.Match[str]) -> datetime | None:
    from dateutil.parser import parse

    with suppress(ValueError):
        return parse(found[0].replace("_", " "), dayfirst=bool(found["day_first"]), ignoretz=True)
    return None


def date_from_numbers(table: RawTable) -> datetime | None:
    """Return the first value in a column of Unix times (in any unit) or of spreadsheet dates."""
    for column, cells in table.numbers.items():
        if not _TIMESTAMP_HEADING.search(table.headings[column].text):
            continue
        with suppress(ValueError):
            first, last = (float(cells[i].digits.replace(",", ".")) for i in (0, -1))
            as_seconds = [first / 1000**power for power in range(4)]
            if re.search(r"(?i)date|stamp", table.headings[column].text):
                as_seconds.append((first - _SPREADSHEET_DAYS_TO_1970) * _DAY_S)
            for seconds in as_seconds:
                # A duration, or a clock that counts from the program's start, changes by more.
                if _UNIX_S[0] < seconds < _UNIX_S[1] and 0 <= last / first - 1 < 1e-5:
                    return EPOCH + timedelta(seconds=seconds)
    return None


def _from_name(name: str) -> datetime | None:
    found = _DATE_IN_NAME.search(PurePath(name).name)
    return parse_time(re.sub(r"\D", "", found[0]), "%Y%m%d%H%M%S") if found else None
