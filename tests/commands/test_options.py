"""Each option is declared once, and is checked in the same way for every command."""

import inspect

import numpy as np
import pytest

import steadyrt
from steadyrt._commands import COMMANDS
from steadyrt.cli.running import load_command
from steadyrt.interface.declarations import declared, parse
from steadyrt.records.flag import Argument
from steadyrt.records.options import flags

REQUIRED = {"model": "m.onnx", "lock": "m.lock", "a": "a", "b": "b", "records": "r", "sides": "ab"}
REQUIRED["models"] = ["m.onnx"]


def config_of(name, **keywords):
    config = getattr(steadyrt, name).config
    needed = {key: value for key, value in REQUIRED.items() if key in declared(config)}
    return parse(config, needed | keywords)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_flags_are_the_keywords(name):
    keywords = inspect.signature(getattr(steadyrt, name)).parameters.keys() - {"progress", "load"}
    assert {flag.name for flag in load_command(name).params} == keywords | {
        "json",
        "html",
        "title",
        "debug",
    }


@pytest.mark.parametrize("name", COMMANDS)
def test_a_value_of_the_wrong_kind_is_refused_and_its_flag_is_named(name):
    for key, option in declared(getattr(steadyrt, name).config).items():
        wrong = {bool: ["yes"], int: ["many", -1, 1.5], float: ["long", -1.0, float("nan")]}
        if key == "min_score":
            wrong[float].remove(-1.0)  # A score may be an error with a minus sign.
        for value in [] if isinstance(option.flag, Argument) else wrong.get(option.base, []):
            with pytest.raises(steadyrt.InputError, match=f"{flags([key])} cannot be"):
                config_of(name, **{key: value})


def test_none_is_the_default_and_numpy_numbers_are_numbers():
    config = config_of("lock", runs=None, builds=np.int64(3), max_time=np.float32(2), margin="2%")
    assert (config.runs, config.builds, config.max_time, config.margin) == (6, 3, 2.0, 0.02)
    assert "runs" not in config.given


def test_an_unknown_keyword_is_refused_with_the_nearest_one():
    with pytest.raises(steadyrt.InputError, match=r"no option 'colum'\. Did you mean 'column'"):
        steadyrt.explain("times.csv", colum="ms")
