"""The example workflow's own steps, run as GitHub runs them, on a scratch pull request."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import models
import pytest
import yaml

import steadyrt

EXAMPLE = Path(__file__).parents[2] / "examples" / "ci"
WORKFLOW = yaml.safe_load((EXAMPLE / "model.yml").read_text())
AUTHOR = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")


def commit(repository, layers):
    model = repository / WORKFLOW["env"]["MODEL"]
    model.parent.mkdir(exist_ok=True)
    models.chain(repository, layers).replace(model)
    for command in (("add", "."), ("commit", "--allow-empty", "-m", "A model"), ("rev-parse", "@")):
        said = subprocess.check_output(["git", *AUTHOR, *command], cwd=repository, text=True)
    return said.strip()


def run_job(repository, temp, base, **variables):
    """Returns the names of the steps that failed, with their output."""
    context = {"${{ github.event.pull_request.base.sha }}": base}
    env = os.environ | WORKFLOW["env"] | variables
    env |= {name: str(temp / name) for name in ("GITHUB_ENV", "GITHUB_STEP_SUMMARY")}
    env |= {"RUNNER_TEMP": str(temp), "PATH": f"{Path(sys.executable).parent}:{env['PATH']}"}
    env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "steadyrt.pytest_plugin"}
    (temp / "GITHUB_ENV").touch()
    failed = {}
    for step in WORKFLOW["jobs"]["check"]["steps"]:
        goes_on = step.get("if") == "${{ !cancelled() }}" or not failed
        if "run" not in step or step["name"] == "Install" or not goes_on:
            continue
        env |= dict(line.split("=", 1) for line in (temp / "GITHUB_ENV").read_text().splitlines())
        own = {name: context[value] for name, value in step.get("env", {}).items()}
        command = ["bash", "-e", "-c", step["run"]]
        done = subprocess.run(
            command, cwd=repository, env=env | own, capture_output=True, text=True
        )
        if done.returncode:
            failed[step["name"]] = done.stdout + done.stderr
    return failed


@pytest.mark.slow
@pytest.mark.no_gpu
@pytest.mark.parametrize(("layers", "passes"), [(10, True), (100, False)])
def test_an_equal_model_passes_and_a_slower_one_fails(tmp_path, monkeypatch, layers, passes):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    repository, temp = tmp_path / "the repository", tmp_path / "the temp"
    for folder in (repository / "tests", temp):
        folder.mkdir(parents=True)
    shutil.copy(EXAMPLE / "test_model.py", repository / "tests")
    subprocess.run(["git", "init", "--quiet", repository], check=True)
    base = commit(repository, 10)
    commit(repository, layers)

    # So wide a limit is decided on the noisiest machine.
    failed = run_job(repository, temp, base, SLOWDOWN_LIMIT="100%")
    assert list(failed) == ([] if passes else ["Test"]), failed
    assert passes or "and the limit is 100%" in failed["Test"]
    gates = {type(r): r.gate.passed for r in map(steadyrt.load, temp.glob("steadyrt/*.json.gz"))}
    assert gates == {steadyrt.Comparison: passes, steadyrt.Determinism: True}
    summary = (temp / "GITHUB_STEP_SUMMARY").read_text()
    assert "bit-exact" in summary
    assert passes or "B is slower than A" in summary
    assert "<html" in (temp / "steadyrt" / "report.html").read_text()
    assert len((temp / "steadyrt" / "summary.csv").read_text().splitlines()) == 1 + len(gates)
    ((name, measures),) = json.loads((temp / "steadyrt" / "bencher.json").read_text()).items()
    assert name == "compare models/model.onnx against model.onnx (ONNX Runtime, CPU)"
    assert passes or measures["ratio"]["lower_value"] > 1
