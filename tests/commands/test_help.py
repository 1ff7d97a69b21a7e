import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from steadyrt.cli.app import app


@pytest.mark.parametrize("command", [(), *zip(get_command(app).commands)], ids=" ".join)
def test_a_flag_that_takes_no_value_is_shown_with_none(command):
    shown = CliRunner().invoke(app, [*command, "--help"])
    assert shown.exit_code == 0
    assert "Show this message" in shown.output
    assert "<bool>" not in shown.output
    assert "...}..." not in shown.output


def test_no_flag_is_named_like_its_placeholder():
    """Some releases of Typer would then spell the flag in capitals."""
    commands = get_command(app).commands.values()
    parameters = [parameter for command in commands for parameter in command.params]
    assert [p.name for p in parameters if p.name == (p.metavar or "").lower()] == []


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "steadyrt", "bench", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "scipy", "onnx", "onnxruntime", "tensorrt", "cuda", "pynvml"}
    assert "msgspec" not in imported
