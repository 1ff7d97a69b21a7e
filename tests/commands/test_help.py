import re
import shlex
import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import steadyrt
from steadyrt.cli.app import app
from steadyrt.cli.running import load_command
from steadyrt.interface.declarations import parse
from steadyrt.interface.typer_flags import given_flags


@pytest.mark.parametrize("command", [(), *zip(get_command(app).commands)], ids=" ".join)
def test_a_flag_that_takes_no_value_is_shown_with_none(command):
    shown = CliRunner().invoke(app, [*command, "--help"])
    assert shown.exit_code == 0
    assert "Show this message" in shown.output
    assert "<bool>" not in shown.output
    assert "...}..." not in shown.output


def test_no_flag_is_named_like_its_placeholder():
    """Some releases of Typer would then spell the flag in capitals."""
    commands = map(load_command, get_command(app).commands)
    parameters = [parameter for command in commands for parameter in command.params]
    parameters = [one for one in parameters if one.param_type_name == "option"]
    assert [p.name for p in parameters if p.name == (p.metavar or "").lower()] == []


@pytest.mark.parametrize("name", get_command(app).commands)
def test_help_imports_no_heavy_library(name):
    command = [sys.executable, "-X", "importtime", "-m", "steadyrt", name, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "scipy", "onnx", "onnxruntime", "tensorrt", "cuda", "pynvml"}


@pytest.mark.parametrize("command", ["bench", "compare", "lock", "variance"])
def test_the_short_help_has_a_dozen_flags_and_an_example_and_the_full_one_has_all(command):
    short, full = (
        CliRunner().invoke(app, [command, flag], env={"COLUMNS": "200"}).output
        for flag in ("--help", "--help-all")
    )
    assert len(re.findall(r"^\W+--\w", short, re.MULTILINE)) <= 14
    assert f"Example: steadyrt {command} " in short
    assert "--help-all" in short
    for flag in load_command(command).params:
        assert flag.opts[0] in full or flag.param_type_name == "argument"


@pytest.mark.parametrize("name", get_command(app).commands)
def test_the_example_in_the_help_is_a_valid_command_line(name):
    command = getattr(steadyrt, name)
    parser = load_command(name)
    values = parser.make_context(name, shlex.split(command.config.example)).params
    config = parse(command.config, command.config.to_keywords(given_flags(values)))
    assert config.given
