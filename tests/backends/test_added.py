"""Backends of other packages: the manual's example, and stand-ins with planted traits."""

import re
from pathlib import Path

import faults
import models
import onnx
import pytest
from command import QUICK, STANDINS, as_json, environment, steadyrt

import steadyrt as api

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "backend"
FEW = {"runs": 2, "run_time": 0.05}
ALONE = {"reference": False, "calls": 20}


@pytest.fixture
def example(tmp_path, monkeypatch):
    """As pip leaves it, with the entry points of its own pyproject.toml."""
    text = (EXAMPLE / "pyproject.toml").read_text()
    group, name, value = re.search(r'entry-points\."(.+)"\]\n(.+) = "(.+)"', text).groups()
    info = tmp_path / "site" / "example-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: example\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[{group}]\n{name} = {value}\n")
    for folder in (info.parent, EXAMPLE):
        monkeypatch.syspath_prepend(folder)
    return name


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(STANDINS / "added")
    return models.dense(tmp_path)


def test_the_page_shows_the_example_which_imports_only_public_names():
    page = (ROOT / "docs" / "adding-a-backend.md").read_text()
    code = (EXAMPLE / "steadyrt_reference.py").read_text()
    assert re.findall(r"```py\n(.*?)```", page, re.S) == [code]
    assert (
        re.search(r"```toml\n(.*?)```", page, re.S)[1] in (EXAMPLE / "pyproject.toml").read_text()
    )
    assert re.findall(r"^(?:from|import) (steadyrt\S*)", code, re.M) == ["steadyrt.extend"]


def test_the_example_is_timed_by_each_command(example, tmp_path):
    model = models.with_external_data(tmp_path)
    bench = api.bench(model, backend=example, **FEW)
    assert (bench.build.backend, bench.build.library_version) == (example, onnx.__version__)
    assert bench.estimates.compute_ms == bench.estimates.latency_ms
    assert api.variance(model, backend=example, builds=2, runs=1, run_time=0.05).variants == 1
    assert api.warmup(model, backend=example, rest=0, runs=1, run_time=0.05, idle=False).runs
    sides = ({"model": "demo:tiny", "backend": name} for name in ("onnxruntime", example))
    assert api.compare(*sides, **FEW).ratio.value > 1


def test_the_example_computes_what_onnx_runtime_does(example, tmp_path):
    model = faults.planted(tmp_path, faults.none)
    record = api.determinism(model, backend=example, levels="concurrency", calls=20)
    assert (record.levels.call.exact, record.levels.concurrency.exact) == (True, True)
    assert record.reference.exact or record.reference.size == "rounding"


def test_a_leak_between_rows_is_traced_to_its_layer(example, tmp_path):
    model = faults.planted(tmp_path, faults.leak)
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="weights.bin")
    levels = api.determinism(model, backend=example, levels="batch_neighbours", **ALONE).levels
    assert (levels.call.exact, levels.batch_neighbours.exact) == (True, False)
    assert levels.batch_neighbours.first_layer == "fault"


def test_what_it_cannot_do_is_bad_input(example, tmp_path):
    with pytest.raises(api.InputError, match="reference backend cannot be locked"):
        api.lock("demo:tiny", backend=example, lock=tmp_path / "m.lock")
    with pytest.raises(api.InputError, match="reference backend cannot time layers"):
        api.profile("demo:tiny", backend=example)
    with pytest.raises(api.InputError, match="does not support --threads"):
        api.bench("demo:tiny", backend=example, threads=1)


def test_a_reused_output_array_hides_no_difference_and_an_option_cures_it(model):
    record = api.determinism(model, backend="counting", levels="call", locate=False, **ALONE)
    assert record.levels.call.exact is False
    assert [(one.flags, one.fixed) for one in record.remedies] == [("--deterministic", ["call"])]


def test_a_builder_that_tunes_is_sampled_by_build_and_no_layer_is_blamed(model):
    record = api.determinism(model, backend="tuning", levels="build", builds=2, **ALONE)
    assert (record.levels.build.exact, record.levels.build.first_layer) == (False, None)
    assert (record.build.tunes_at_build, record.precision) == (True, "fp16")


@pytest.mark.parametrize(("device", "mhz"), [("Stand-in GPU", 1200), ("Some NPU", None)])
def test_only_its_own_device_has_its_clocks_read(model, device, mhz):
    env = environment("gpu")
    env["PYTHONPATH"] += f":{STANDINS / 'added'}"
    flags = ("--backend", "accelerated", "--provider-options", f"device={device}")
    record = as_json("bench", model, *flags, "--runs", 1, "--run-time", 0.5, env=env)
    gpu = record["runs"][0]["gpu"]
    assert (gpu and gpu["gpu_mhz"]["max"], record["build"]["device"]["name"]) == (mhz, device)
    assert record["estimates"]["compute_ms"] is None


@pytest.mark.parametrize(
    ("backend", "status", "cause"),
    [
        ("lazy", 3, "must return a dict of NumPy arrays"),
        ("in-place", 3, "changed its input 'x'"),
        ("silent", 3, "must return a steadyrt.extend.Built"),
        ("graphed", 2, "cannot have 'cuda_graph' among its OPTIONS"),
        ("no-class", 2, "is not a steadyrt.extend.Backend"),
        ("no-library", 2, "No module named 'no_such_library'"),
        ("unheard-of", 2, "torch, accelerated, counting"),
    ],
)
def test_a_broken_contract_is_named(model, backend, status, cause):
    env = environment("added")
    done = steadyrt("bench", model, "--backend", backend, *QUICK, env=env, status=status)
    assert cause in done.stderr


def test_doctor_tries_it(example):
    checks = {check.name: check for check in api.doctor(noise=False).backends}
    assert checks[example].works
