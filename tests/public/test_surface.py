"""What the user docs have shown keeps working. The lists beside this file only grow.

Each entry of a list is `NAME: WORD WORD`, and goes on in indented lines. A flag or a keyword that
takes a value ends in `=`.
"""

import inspect
import json
import re
from pathlib import Path

import command
import pytest
from files import trace

import steadyrt

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def listed(name):
    entries = re.findall(r"^(\S.*?):(.*(?:\n .*)*)", (HERE / name).read_text(), re.MULTILINE)
    return {head: words.split() for head, words in entries}


FLAGS = listed("flags.txt")
MODEL_OPTIONS = FLAGS.pop("model options")
FUNCTIONS = listed("functions.txt")


@pytest.mark.parametrize("name", FLAGS)
def test_a_command_takes_its_flags(name):
    flags = [f for own in FLAGS[name] for f in (MODEL_OPTIONS if own == "MODEL_OPTIONS" else [own])]
    # A switch that took a value would take the --help after it, and the last one too.
    words = [f"{flag}1" if flag.endswith("=") else flag for flag in sorted(flags, reverse=True)]
    assert "Usage" in command.steadyrt(name, *words, "--help").stdout


def test_an_unknown_flag_is_refused_even_with_help():
    assert "--nonsense" in command.steadyrt("bench", "--nonsense", "--help", status=2).stderr


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_has_its_parameters(name):
    parameters = inspect.signature(getattr(steadyrt, name)).parameters
    positional = [word for word in FUNCTIONS[name] if not word.endswith("=")]
    assert name in steadyrt.__all__
    assert {word.rstrip("=") for word in FUNCTIONS[name]} <= parameters.keys()
    assert list(parameters)[: len(positional)] == positional


@pytest.mark.parametrize("name", [name for name in FLAGS if "MODEL_OPTIONS" in FLAGS[name]])
def test_a_function_takes_the_model_options(name, tmp_path):
    flags = set(MODEL_OPTIONS) - {"--no-transfers", "--no-spin-wait"}
    keywords = dict.fromkeys(flag.strip("-=").replace("-", "_") for flag in flags)
    keywords |= {"lock": tmp_path / "m.lock"} if name == "lock" else {}
    models = [tmp_path / "missing.onnx"] * (2 if name == "compare" else 1)
    with pytest.raises(steadyrt.InputError, match=r"missing\.onnx does not exist"):
        getattr(steadyrt, name)(*models, **keywords)


def test_the_classes_are_there():
    records = "Bench Checkup Comparison Determinism Diff Explanation LockSearch Profiling Rebuild"
    for name in [*records.split(), "Report", "Variance", "Warmup"]:
        assert name in steadyrt.__all__
        assert "findings" in getattr(steadyrt, name).__struct_fields__
    assert issubclass(steadyrt.MismatchError, steadyrt.RunError)
    assert issubclass(steadyrt.RunError, steadyrt.SteadyrtError)
    assert issubclass(steadyrt.InputError, steadyrt.SteadyrtError)
    assert issubclass(steadyrt.Interrupted, KeyboardInterrupt)


def test_the_schemas_have_their_fields():
    schemas = {path.name.split(".")[0]: path for path in (ROOT / "schemas").glob("*.json")}
    types = {name: json.loads(path.read_text())["$defs"] for name, path in schemas.items()}
    for head, fields in listed("fields.txt").items():
        schema, name = head.split()
        assert set(fields) <= types[schema][name]["properties"].keys(), head


def test_the_findings_have_their_ids():
    manual = (ROOT / "docs" / "findings.md").read_text()
    assert [name for name in listed("findings.txt")["ids"] if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    ("b_ms", "flags", "code"),
    [
        ([1.0, 1.001, 1.002], (), 0),
        ([2.0, 2.001, 2.002], (), 1),
        ([2.0, 2.001, 2.002], ("--bisect",), 1),
        ([1.0, 1.001, 1.002], ("--margin", "wide"), 2),
        ([1.0, 1.001, 1.002], ("--margin", "wide", "--bisect"), 125),
        ([0.9, 1.2, 1.5], (), 4),
        ([0.9, 1.2, 1.5], ("--bisect",), 125),
    ],
)
def test_the_exit_codes_of_a_gate(b_ms, flags, code, tmp_path):
    for side, means in {"a": [1.0, 1.001, 1.002], "b": b_ms}.items():
        (tmp_path / side).mkdir()
        for number, mean in enumerate(means):
            times = [mean * (1 + query % 7 / 1000) for query in range(400)]
            (tmp_path / side / f"{number}.json").write_text(trace(times, start=200))
    gate = ("compare", "a", "b", "--fail-if-slower", "20%", "--json")
    assert "findings" in json.loads(
        command.steadyrt(*gate, *flags, cwd=tmp_path, status=code).stdout
    )
