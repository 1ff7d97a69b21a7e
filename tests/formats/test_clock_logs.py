import files
import pytest
from files import explained, ids, smi, tegrastats

from steadyrt import InputError


@pytest.mark.parametrize(
    ("field", "clock", "every_clock", "busy"),
    [
        ("", None, None, None),
        ("GR3D_FREQ 40%", None, None, 1),
        ("GR3D 0%@76", 76, (76, 76), 0),
        ("GR3D_FREQ 99%@[611]", 611, (611, 611), 1),
        ("GR3D_FREQ 99%@[0,305]", 305, (305, 305), 1),
        ("GR3D_FREQ @[1574,1570,1572]", 1574, (1570, 1574), None),
        ("GR3D_FREQ 50%@1300 GR3D2_FREQ 0%@1200", 1300, (1200, 1300), 1),
    ],
)
@pytest.mark.parametrize("start", ["", "03-01-2025 10:00:00 ", "1740823200.25::"])
def test_tegrastats(tmp_path, field, clock, every_clock, busy, start):
    text = "sam. 1 mars 2025 10:00:00 CET\n" + tegrastats(field, start=start)
    (log,) = explained(tmp_path, t=text).telemetry
    assert (log.samples, log.all_clocks_mhz, log.busy_samples) == (1, every_clock, busy)
    assert (log.gpu_mhz and log.gpu_mhz.max) == clock
    assert (log.readings.power_w[0], log.readings.temperature_c[0]) == (3, 45.5)
    assert (log.started is None, log.time_is_utc) == (not start, "::" in start)


def test_a_line_cut_within_its_clock_gives_none(tmp_path):
    text = tegrastats(*["GR3D_FREQ 9%@1300"] * 3)
    record = explained(tmp_path, t=text[: text.rindex("@1300") + 3])
    assert (record.telemetry[0].gpu_mhz.min, "truncated" in ids(record)) == (1300, True)


def test_pasted_tables_are_kept_apart(tmp_path):
    text = "GR3D_FREQ (%) Value\n93% [611, 0]\n99% [407, 0]\n\nGR3D_FREQ (%) Value\n99% [611, 0]\n"
    record = explained(tmp_path, t=text)
    assert [(log.samples, log.gpu_mhz.min) for log in record.telemetry] == [(2, 407), (1, 611)]
    assert "jetson_clocks" in files.message(record, "clock-unstable")


@pytest.mark.parametrize(
    "change",
    [
        str,
        lambda text: text.replace(" MHz,", ",").replace(" %,", ","),
        lambda text: text.replace(", ", ";"),
        lambda text: text + text.partition("\n")[0] + "\n",
    ],
    ids=["units", "nounits", "semicolons", "heading repeated"],
)
def test_nvidia_smi(tmp_path, change):
    (log,) = explained(tmp_path, s=change(smi((345, 0, 1), (1980, 99, 4)))).telemetry
    assert (log.samples, log.gpu_mhz.min, log.busy.gpu_mhz.min) == (2, 345, 1980)
    assert (log.busy.power_w, log.busy.throttled) == (None, {"power cap": 1})


def test_dmon_gives_a_log_for_each_gpu(tmp_path):
    idle, busy = explained(tmp_path, d=files.DMON).telemetry
    assert (idle.samples, idle.busy, idle.readings.busy_percent[0]) == (2, None, 0)
    assert (busy.gpu_mhz.max, busy.busy.throttled) == (1410, {"power cap": 1})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# gpu pid type sm\n0 12 C 5\n", "pmon"),
        (smi((345, 0, 1)).partition("\n")[2], "noheader"),
    ],
)
def test_near_misses_are_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        explained(tmp_path, s=text)
