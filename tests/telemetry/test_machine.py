"""Jetsons and CPUs, as made-up trees of the kernel's files."""

import os
import runpy
import sys
from collections import namedtuple
from functools import partial
from types import SimpleNamespace

import psutil
import pytest
from command import STANDINS
from files import ids, message

from steadyrt import doctor, to_text, warmup
from steadyrt.analysis import machine_findings
from steadyrt.telemetry import host, sysfs
from steadyrt.telemetry.jetson import open_jetson
from steadyrt.telemetry.nvml import open_nvml

MODES = """# < POWER_MODEL ID=9 NAME=EXAMPLE >
< POWER_MODEL ID=0 NAME=MAXN >
GPU MAX_FREQ -1
< POWER_MODEL ID=2 NAME=MODE_30W >
< PM_CONFIG DEFAULT=2 >
"""


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.setattr(sysfs, "ROOT", tmp_path)

    def write(folder, **files):
        for name, text in files.items():
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / name).write_text(f"{text}\n")

    return write


def orin(tree, node="17000000.gpu", **changes):
    clocks = {"cur_freq": 408_000_000, "min_freq": 306_000_000, "max_freq": 612_000_000}
    others = {"governor": "nvhost_podgov", "available_frequencies": "306000000 1300500000"}
    tree(f"sys/class/devfreq/{node}", **clocks | others | changes)
    tree("etc", **{"nvpmodel.conf": MODES})
    tree("var/lib/nvpmodel", status="pmode:0002 fmode:quiet")


@pytest.mark.parametrize(
    "node", ["57000000.gpu", "17000000.gp10b", "17000000.gv11b", "17000000.ga10b", "17000000.gpu"]
)
@pytest.mark.parametrize("zone", ["GPU-therm", "gpu-thermal"])
def test_nano_to_orin(tree, node, zone):
    orin(tree, node)
    tree("sys/class/devfreq/15340000.vic", cur_freq=115_200_000)
    tree(f"sys/class/devfreq/{node}/device", load=993)
    tree("sys/class/thermal/thermal_zone0", type="cpu-thermal", temp=70_000)
    tree("sys/class/thermal/thermal_zone1", type=zone, temp=45_500)
    assert open_jetson().read() == {"gpu_mhz": 408, "busy_percent": 99.3, "temperature_c": 45.5}


def test_thor_has_a_memory_clock_and_no_load(tree):
    tree("sys/class/devfreq/gpu-gpc-0", cur_freq=1_575_000_000)
    tree("sys/class/devfreq/gpu-nvd-0", cur_freq=315_000_000)
    tree("sys/class/devfreq/bwmgr", cur_freq=4_266_000_000)
    assert open_jetson().read() == {"gpu_mhz": 1575, "memory_mhz": 4266}
    assert open_jetson().facts().power_mode is None


def test_thors_load_comes_from_nvml_which_may_lack_the_old_calls(tree, monkeypatch):
    tree("sys/class/devfreq/gpu-gpc-0", cur_freq=1_575_000_000)
    nvml = SimpleNamespace(**runpy.run_path(STANDINS / "gpu" / "pynvml.py"))
    nvml.nvmlDeviceGetName = lambda _: "NVIDIA Thor"
    nvml.nvmlDeviceGetUtilizationRates = lambda _: SimpleNamespace(gpu=97)
    nvml.nvmlDeviceGetTemperatureV = nvml.nvmlDeviceGetTemperature
    del nvml.nvmlDeviceGetTemperature, nvml.nvmlDeviceGetCurrentClocksThrottleReasons
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    assert open_jetson().read() == {"gpu_mhz": 1575, "busy_percent": 97}
    assert open_nvml()[0].read() == {"gpu_mhz": 1200, "memory_mhz": 6000, "temperature_c": 71}


def test_other_boards_and_unreadable_files(tree):
    tree("sys/class/devfreq/fb000000.gpu", cur_freq=300_000_000)
    assert open_jetson() is None
    orin(tree, cur_freq="n/a")
    tree("sys/class/thermal/thermal_zone1", type="gpu-thermal", temp=-256_000)
    assert open_jetson().read() == {}


def test_doctor_names_a_jetsons_cap_and_governor_with_their_commands(tree, monkeypatch):
    orin(tree)
    monkeypatch.setattr("steadyrt.commands.doctor.run._backends_to_check", lambda packages: [])
    record = doctor(noise=False)
    text = message(record, "power-mode-cap")
    assert "MODE_30W caps the GPU at 612 of its 1300 MHz" in text
    assert "sudo nvpmodel -m 0" in text
    assert "sudo jetson_clocks" in message(record, "clock-not-pinned")
    assert "power mode MODE_30W" in " ".join(to_text(record).split())


def test_a_pinned_jetson_at_its_top_is_fit(tree):
    orin(tree, min_freq=1_300_500_000, max_freq=1_300_500_000)
    assert not any(machine_findings.gpu_setup_findings(open_jetson().facts()))


def test_a_run_on_a_jetson_reads_its_clock_and_the_cpus(tree, monkeypatch):
    orin(tree)
    for core in range(os.cpu_count()):
        tree(f"sys/devices/system/cpu/cpu{core}/cpufreq", scaling_cur_freq=1_728_000)
    monkeypatch.syspath_prepend(STANDINS / "gpu")
    monkeypatch.setenv("STANDIN_TENSORRT", "10.3.0")
    monkeypatch.setenv("STANDIN_GPU", "Orin")
    record = warmup("demo:tiny", runs=1, run_time=0.2, rest=0, idle=False)
    (run,) = record.runs
    assert (run.gpu.gpu_mhz.median, run.telemetry.cpu_mhz[0], run.host.cpu_mhz) == (408, 1728, 1728)
    assert record.environment.power_mode == "MODE_30W"
    assert "power-mode-cap" in ids(record)


def test_a_virtual_machines_nominal_clock_is_not_a_reading(tree):
    assert host.core_mhz() is None


@pytest.mark.parametrize(
    ("spent", "steal", "contended"),
    [
        ({"user": 1, "idle": 8, "steal": 1}, 10, "hypervisor gave 10.0%"),
        ({"user": 9.5, "idle": 0.5, "steal": 0}, 0, "other processes took 9"),
        ({"user": 5, "idle": 5, "steal": 0}, 0, None),
    ],
)
def test_who_had_the_cpu(monkeypatch, spent, steal, contended):
    times = namedtuple("times", spent)
    readings = iter([times(0, 0, 0), times(**spent)])
    monkeypatch.setattr(psutil, "cpu_times", lambda percpu: [next(readings)] * psutil.cpu_count())
    state = host.HostMeter().state()
    finding = machine_findings.cpu_contended([state])
    assert state.steal_percent == steal
    assert contended in finding.message if contended else finding is None


def test_a_containers_limit_counts_as_the_memory(tree):
    limit = partial(tree, "sys/fs/cgroup")
    limit(**{"memory.max": "max"})
    assert host.available_bytes() > 2**20
    limit(**{"memory.max": 4096})
    assert host.available_bytes() == 4096
