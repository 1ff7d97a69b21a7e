import files
import numpy as np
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


def without_index(gpus, period_ms=100):
    """Each 0 starts a round of readings."""
    rounds = np.cumsum(np.equal(gpus, 0))
    return "timestamp, clocks.sm [MHz]\n" + "".join(
        f"2025/03/01 10:00:{(turn * period_ms + 3 * gpu) / 1e3:06.3f}, {2000 - 100 * gpu} MHz\n"
        for turn, gpu in zip(rounds, gpus, strict=True)
    )


@pytest.mark.parametrize("count", [1, 2, 3, 8])
@pytest.mark.parametrize("period_ms", [100, 1000])
def test_gpus_without_an_index_are_told_apart_by_their_times(tmp_path, count, period_ms):
    logs = explained(tmp_path, s=without_index([*range(count)] * 9, period_ms)).telemetry
    found = [(log.samples, log.gpu_mhz.min, log.gpu_mhz.max) for log in logs]
    assert found == [(9, 2000 - 100 * gpu, 2000 - 100 * gpu) for gpu in range(count)]


def test_totals_and_marked_thousands_give_no_wrong_reading(tmp_path):
    rows = '0:41,5,0,600\n0:42,5,90,"5,205"\nTotal,10,90,5805\n'
    (log,) = explained(tmp_path, j=f"uptime,CPU1,GPU,Power VDD_GPU\n{rows}").telemetry
    assert (log.samples, log.busy_samples, log.readings.power_w) == (2, 1, None)


@pytest.mark.parametrize("cell", ["5,205", "5.205", "5 205", "5205"])
def test_a_column_with_thousands_separators_is_not_dropped_silently(tmp_path, cell):
    record = explained(tmp_path, j=f'uptime,CPU1,GPU,Power VDD_GPU\n0:41,5,90,"{cell}"\n')
    if cell.isdigit():
        assert record.telemetry[0].busy.power_w.mean == pytest.approx(5.205)
        assert "rows-skipped" not in ids(record)
    else:
        assert f"power_vdd_gpu was left out, because {cell}" in files.message(
            record, "rows-skipped"
        )


def test_units_name_the_columns_where_there_is_no_heading(tmp_path):
    text = "".join(f"{n % 2}, {n * 15} %, 30 %, {900 + n % 2} MHz, 61, 68.5 W\n" for n in range(6))
    first, second = explained(tmp_path, s=text).telemetry
    assert (first.busy_samples, first.busy.power_w.mean, second.gpu_mhz.min) == (2, 68.5, 901)
    assert first.columns == ["2 as utilization.gpu", "4 as clocks.sm", "6 as power.draw"]


@pytest.mark.parametrize("table", [files.DMON, smi((1980, 99, 4), (1980, 99, 4))])
def test_sentences_after_a_table_are_no_rows(tmp_path, table):
    prose = "We took off 2 side panels first\nIt ran, at 30 degrees, all day, twice, and, well\n"
    record = explained(tmp_path, a=table, b=f"```\n{table}```\n{prose}")
    assert {log.samples for log in record.telemetry} == {2}
    assert not {"rows-skipped", "truncated"} & ids(record)


@pytest.mark.parametrize(
    ("heading", "row", "expected"),
    [
        ("uptime,CPU1,GPU,Temp gpu,Power VDD_GPU_SOC,Power TOT", "0:41,5,90,50,5000,9", (5, 50)),
        ("uptime,nvp model,CPU1,GPU,Temp GPU,power cur", "0:41,MAXN,5,90,50,5000", (None, 50)),
        ("cpu_pct,gpu_pct,gpu_freq_mhz,power_mw", "3,90,918,5000", (5, None, 918)),
        ("gpu_util,gpu_freq,gpu_power,gpu_mem_util", "90,918,5000,3", (None, None)),
        ("GPU Load (%),GPU clock (kHz),GPU Temp (°C)", "90,918000,50", (None, 50, 918)),
    ],
    ids=["jtop 4", "jtop 3", "units in names", "no units", "units in brackets"],
)
def test_loads_are_readings_and_no_latencies(tmp_path, heading, row, expected):
    text = f"time,{heading}\n" + "".join(f"2025-03-01 10:00:0{n}.5,{row}\n" for n in range(6))
    record = explained(tmp_path, t=text)
    ((log,), runs) = record.telemetry, record.runs
    found = log.busy.power_w, log.busy.temperature_c, log.busy.gpu_mhz
    assert (runs, log.busy_samples, log.started.second) == ([], 6, 0)
    assert tuple(x and x.mean for x in found) == (*expected, None)[:3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# gpu pid type sm\n0 12 C 5\n", "pmon"),
        ("9 %, 1 %, 5 MiB\n8 %, 2 %, 5 MiB\n7 %, 3 %, 5 MiB\n", "noheader"),
        ("epoch 1, 50 %\nepoch 2, 60 %\n", "noheader"),
        ("clocks.sm [MHz]\n" + "2040 MHz\n1410 MHz\n" * 9, "several GPUs.*add index"),
        (without_index([0, 1, 0, 1, 0, 0, 1, 0, 1]), "several GPUs.*add index"),
    ],
)
def test_near_misses_are_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        explained(tmp_path, s=text)
