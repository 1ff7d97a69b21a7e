import json
from datetime import datetime, timedelta

import pytest
from files import explained, trace

DATE = datetime(2026, 3, 25, 14, 5, 9)
TIMES = [1.25, 1.5, 1.375, 1.125, 1.75, 1.625]
PLAIN = "latency_ms\n" + "".join(f"{ms}\n" for ms in TIMES)
UNIX_S = (DATE - datetime(1970, 1, 1)).total_seconds()


def date_of(folder, text, name="run.txt"):
    (run,) = explained(folder, **{name: text}).runs
    assert run.samples.latency_ms.tolist() == TIMES
    return run.date


@pytest.mark.parametrize(
    "stamp",
    [
        "2026-03-25T14:05:09.125+02:00",
        "2026-03-25T14:05:09Z",
        "2026-03-25 14:05:09",
        "2026/03/25 14:05:09",
        "25.03.2026 14:05:09",
        "25/03/2026 14:05:09",
        "3/25/2026 2:05:09 PM",
        "25 Mar 2026 14:05:09",
        "Wed Mar 25 14:05:09 CET 2026",
    ],
)
def test_a_date_is_read_from_a_column_a_title_or_a_log(tmp_path, stamp):
    texts = (
        "timestamp;latency_ms\n" + "".join(f"{stamp};{ms}\n" for ms in TIMES),
        f"# measured {stamp}\n{PLAIN}",
        "".join(f"[{stamp}] latency: {ms} ms\n" for ms in TIMES),
        "".join(json.dumps({"time": stamp, "latency_ms": ms}) + "\n" for ms in TIMES),
    )
    assert {date_of(tmp_path, text).replace(microsecond=0) for text in texts} == {DATE}


@pytest.mark.parametrize("per_second", [1, 1000, 10**9])
def test_unix_time_is_a_date(tmp_path, per_second):
    rows = "".join(f"{int(UNIX_S + at) * per_second},{ms}\n" for at, ms in enumerate(TIMES))
    assert abs(date_of(tmp_path, f"timestamp,latency_ms\n{rows}") - DATE) < timedelta(seconds=1)


def test_a_spreadsheets_days_are_a_date(tmp_path):
    days = (DATE - datetime(1899, 12, 30)) / timedelta(days=1)
    rows = "".join(f"{days + at / 86_400:.8f},{ms}\n" for at, ms in enumerate(TIMES))
    assert abs(date_of(tmp_path, f"timestamp,latency_ms\n{rows}") - DATE) < timedelta(seconds=1)


@pytest.mark.parametrize("name", ["run_20260325_140509.csv", "2026-03-25T14-05-09.csv"])
def test_a_date_in_the_name_counts(tmp_path, name):
    assert date_of(tmp_path, f"# library of 2024-01-02 03:04:05\n{PLAIN}", name) == DATE
    assert date_of(tmp_path, trace(TIMES, h2d=0, d2h=0), name) == DATE


def test_other_numbers_are_no_dates(tmp_path):
    since_start = "".join(f"{1_500_000_000 + at * 2_000_000},{ms}\n" for at, ms in enumerate(TIMES))
    assert date_of(tmp_path, f"start_ns,latency_ms\n{since_start}") is None
    assert date_of(tmp_path, f"# 2026-13-45 25:61:00\n{PLAIN}", "run_20269999_999999.csv") is None
