import numpy as np
import pytest
from command import as_json, environment, finding_ids, steadyrt
from simulated import Machine, SimulatedBuild, Truth, simulate_compare

from steadyrt import load
from steadyrt.commands.doctor import noise
from steadyrt.runner import rounds


def broken(folder, name, code):
    (folder / f"{name}.py").write_text(code)
    return folder


def test_each_fault_comes_with_its_fix_and_none_stops_the_rest(tmp_path):
    broken(tmp_path, "tensorrt", "raise ImportError('libnvinfer.so.10: cannot open')")
    broken(tmp_path, "torch", "import ctypes; ctypes.string_at(0)")
    (tmp_path / "onnxruntime_gpu-1.dist-info").mkdir()
    (tmp_path / "onnxruntime_gpu-1.dist-info/METADATA").write_text("Name: onnxruntime-gpu\n")
    record = as_json("doctor", "--no-noise", env=environment(tmp_path))
    checks = {check["name"]: check for check in record["backends"]}
    assert checks["onnxruntime"]["works"]
    assert "libnvinfer.so.10" in checks["tensorrt"]["problem"]
    assert "pip install" in checks["tensorrt"]["problem"]
    assert "SIGSEGV" in checks["torch"]["problem"]
    assert not checks["onnxruntime cuda"]["works"]
    assert {"backend-unusable", "onnxruntime-clash"} <= finding_ids(record)


def test_a_gpus_settings_users_and_noise(tmp_path):
    env = environment("gpu", STANDIN_TENSORRT="10.3.0", STANDIN_USERS="2")
    env["PYTHONPATH"] += f":{broken(tmp_path, 'torch', 'raise ImportError')}"
    shown = steadyrt("doctor", "--max-time", 8, "-o", tmp_path / "r.json", env=env).stdout
    record = load(tmp_path / "r.json")
    assert (record.backends[0].works, record.backends[-1].installed) == (True, False)
    assert (record.gpus[0].gpu_mhz, record.gpus[0].max_mhz, record.gpus[0].processes) == (
        1200,
        2000,
        2,
    )
    found = {finding.id for finding in record.findings}
    assert {"gpu-shared", "power-limited", "throttled"} <= found
    assert bool(record.noise_floor) != ("noise-unknown" in found)
    assert "pip install torch" in " ".join(shown.split())
    assert max(map(len, shown.splitlines())) <= 80


def simulated_floor(truth, rng, monkeypatch, max_time_s=15):
    machine = Machine(truth, rng)
    order = machine.order()
    for module in (noise, rounds):
        monkeypatch.setattr(module, "perf_counter", lambda: machine.now_s)
    monkeypatch.setattr(rounds, "Random", lambda: order)
    return noise.noise_floor(SimulatedBuild(truth, machine), max_time_s, lambda _: None)


def test_the_noise_floor_predicts_what_30_seconds_give(rng, monkeypatch):
    truth, floors, margins = Truth(process_sd=0.03), [], []
    for _ in range(25):
        floors.append(simulated_floor(truth, rng, monkeypatch).percent)
        margins.append(100 * simulate_compare([truth] * 2, rng, max_time=30).ratio.margin)
    assert np.mean(floors) == pytest.approx(np.mean(margins), rel=0.15)


def test_an_autotuning_builder_adds_nothing_to_the_noise_floor(rng, monkeypatch):
    assert simulated_floor(Truth(process_sd=0.001, build_sd=0.02), rng, monkeypatch).percent < 0.2


def test_runs_get_shorter_so_that_five_rounds_fit(rng, monkeypatch):
    floor = simulated_floor(Truth(), rng, monkeypatch, max_time_s=4)
    assert (floor.rounds >= 5, floor.measured_s <= 4.1) == (True, True)
    assert simulated_floor(Truth(), rng, monkeypatch, max_time_s=2) is None


@pytest.mark.parametrize(("warmup_queries", "low_s", "high_s"), [(0, 0, 0.5), (350, 0.8, 1.25)])
def test_runs_grow_to_outlast_a_slow_start(rng, monkeypatch, warmup_queries, low_s, high_s):
    lengths_s = []

    def run_round(builds, names, side_s, on_fallback):
        lengths_s.append(side_s)
        return rounds.run_round(builds, names, side_s, on_fallback)

    monkeypatch.setattr(noise, "run_round", run_round)
    floor = simulated_floor(Truth(warmup_queries=warmup_queries), rng, monkeypatch)
    assert floor.measured_s <= 15.1
    assert low_s < np.median(lengths_s) <= high_s
