"""The plugin, in runs of pytest of their own. These need not have its entry point installed."""

import json
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import faults
import models
import pytest
from command import QUICK, lucky_tensorrt, python, steadyrt
from files import RECORD_FORMAT_1, write_runs
from msgspec import structs

import steadyrt as api
from steadyrt.formats.lock_file import read_lock, write_lock

PLUGIN = ("-p", "steadyrt.pytest_plugin")


@pytest.fixture(autouse=True)
def imported():
    """pytester forgets what a test imported, and NumPy's modules cannot be imported twice."""
    modules = {}
    yield modules
    sys.modules.update(modules)


@pytest.fixture
def run(imported, pytester, monkeypatch):
    """Gives each test's outcome and message."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(source, *arguments):
        pytester.makepyfile(test_it=source)
        files = ("--junitxml=results.xml", f"--basetemp={pytester.path / 'temp'}")
        done = python("-m", "pytest", *PLUGIN, *files, *arguments)
        assert (pytester.path / "results.xml").exists(), done.stdout + done.stderr
        return {
            case.get("name"): next(((e.tag, said(e)) for e in case), ("passed", ""))
            for case in ElementTree.parse(pytester.path / "results.xml").iter("testcase")
        }

    yield run
    imported.update(sys.modules)


def said(element):
    """The lines that pytest marks with E, since it shortens a long `message`."""
    return "\n".join(re.findall(r"^E {,7}(.*)", element.text, re.M)) or element.get("message")


@pytest.fixture
def timings(pytester, rng):
    for name, mean_ms, runs in (("old", 1, 8), ("same", 1, 8), ("slow", 1.1, 8), ("lone", 1, 1)):
        write_runs(pytester.path / name, rng, mean_ms * rng.normal(1, 0.002, runs))


def outcomes(results):
    return {name.removeprefix("test_"): outcome for name, (outcome, _) in results.items()}


SPEED = """
import pytest

@pytest.mark.parametrize("name", ["same", "slow", "lone", "missing"])
def test_speed(steadyrt_assert, name):
    steadyrt_assert.not_slower(name, than="old")

def test_within_a_wider_limit(steadyrt_assert):
    assert steadyrt_assert.not_slower("slow", than="old", by="15%").ratio.value > 1.09

def test_own_choice(steadyrt_assert):
    with pytest.warns(UserWarning, match="Undecided"):
        steadyrt_assert.not_slower("lone", than="old", undecided="warn")
"""


@pytest.mark.parametrize(
    ("flags", "undecided"),
    [((), "failure"), (("--steadyrt-undecided=skip",), "skipped")],
)
def test_a_regression_an_open_question_and_bad_input_stay_apart(run, timings, flags, undecided):
    results = run(SPEED, *flags)
    assert outcomes(results) == {
        "speed[same]": "passed",
        "speed[slow]": "failure",
        "speed[lone]": undecided,
        "speed[missing]": "failure",
        "within_a_wider_limit": "passed",
        "own_choice": "passed",
    }
    slow, lone, missing = (results[f"test_speed[{n}]"][1] for n in ("slow", "lone", "missing"))
    assert re.match(r"AssertionError: It is slower by about 10\.\d%, and the limit is 2%", slow)
    assert api.to_text(api.compare("old", "slow", fail_if_slower="2%")) in slow
    assert "Undecided: a slowdown of over 2% was neither shown nor ruled out" in lone
    assert missing.startswith("steadyrt.errors.InputError: missing does not exist")


def test_a_baseline_from_another_machine_proves_nothing(run, pytester):
    record = api.load(RECORD_FORMAT_1)
    api.save(record, pytester.path / "here.json")
    record.environment = structs.replace(record.environment, cpu="A slower CPU")
    api.save(record, pytester.path / "there.json")
    source = """
        import pytest

        @pytest.mark.parametrize("name", ["here", "there"])
        def test_speed(steadyrt_assert, name):
            steadyrt_assert.not_slower("here.json", than=f"{name}.json", by="50%")
    """
    here, (outcome, there) = run(source).values()
    assert (here, outcome) == (("passed", ""), "failure")
    assert "Undecided: a saved side was measured under other conditions" in there
    assert "A slower CPU in A" in " ".join(there.split())


def test_a_mistaken_argument_is_bad_input(run, timings):
    source = """
        import pytest

        @pytest.mark.parametrize("odd", [{"by": 2}, {"by": None}, {"undecided": "pass"}])
        def test_speed(steadyrt_assert, odd):
            steadyrt_assert.not_slower("slow", than="old", **odd)

        def test_nothing_required(steadyrt_assert):
            steadyrt_assert.deterministic("demo:tiny", require=[])
    """
    messages = [message for _, message in run(source).values()]
    assert [bool(re.match(r"\S+InputError: \w+ cannot be", m)) for m in messages] == [True] * 4


def test_levels_that_differ_fail_even_where_others_may_stay_untried(run, pytester):
    for fault in (faults.none, faults.leak):
        faults.planted(pytester.path, fault)
    faults.planted(pytester.path, faults.none, nodes=4, batch=1)
    source = """
        import pytest

        @pytest.mark.parametrize("name", ["none10", "leak10", "none4"])
        def test_bits(steadyrt_assert, name):
            steadyrt_assert.deterministic(
                f"{name}.onnx", backend="onnxruntime", threads=1, levels="call", calls=8,
                require="batch_neighbours", reference=False, locate=False,
            )
    """
    results = run(source, "--steadyrt-undecided=skip")
    assert outcomes(results) == {
        "bits[none10]": "passed",
        "bits[leak10]": "failure",
        "bits[none4]": "skipped",
    }
    assert "Its outputs differ by batch_neighbours." in results["test_bits[leak10]"][1]
    assert "batch_neighbours could not be tried" in results["test_bits[none4]"][1]


def test_a_lock_holds_leaks_or_cannot_tell_and_each_record_is_kept(run, pytester, monkeypatch):
    folder = pytester.path
    env = lucky_tensorrt(folder, {"tactic": 1})
    model, once = models.ones(folder), ("--builds", 1, *QUICK)
    steadyrt("lock", model, "--lock", "ones.lock", *once, env=env)
    # As for outputs that change from call to call, where only the tactics can be locked.
    lock = read_lock(folder / "ones.lock")
    for query in lock.entries[0].queries:
        query.outputs.update(dict.fromkeys(query.outputs))
    write_lock(lock, folder / "tactics.lock")
    for name, value in lucky_tensorrt(
        folder, {"tactic": 2}, {"tactic": 7, "leaks": True}, {}
    ).items():
        monkeypatch.setenv(name, value)
    source = """
        import pytest

        @pytest.mark.parametrize("name", ["ones", "ones", "tactics"])
        def test_lock(steadyrt_assert, name):
            steadyrt_assert.matches_lock("ones.onnx", lock=f"{name}.lock")
    """
    holds, leaks, unknown = run(source, "--steadyrt-records=kept").values()
    assert holds == ("passed", "")
    assert re.match("AssertionError: The rebuild is not .* tactics differ in conv", leaks[1])
    assert unknown[1].startswith("AssertionError: Undecided: the bits")
    kept = [api.load(path) for path in sorted((folder / "kept").iterdir())]
    assert [record.same_bits for record in kept] == [True, False, None]


def test_every_assertion_has_a_file_of_its_own_whatever_its_id(run, pytester, timings):
    source = """
        import os
        import pytest

        HOME = os.getcwd()

        @pytest.mark.parametrize("id", ["../../a", "a/b", "a:b", "A:B", "é" * 300, "x" * 300])
        def test_twice(steadyrt_assert, id, tmp_path, monkeypatch):
            monkeypatch.chdir(tmp_path)
            for name in ("same", "slow"):
                steadyrt_assert.not_slower(f"{HOME}/{name}", than=f"{HOME}/old")
    """
    run(source, "--steadyrt-records=a/b")
    paths = sorted((pytester.path / "a" / "b").iterdir())
    assert len({path.name.lower() for path in paths}) == 12
    assert all(re.fullmatch(r"\w[\w-]{,120}\.json\.gz", path.name, re.ASCII) for path in paths)
    assert [api.load(path).gate.passed for path in paths] == [True, False] * 6


@pytest.mark.slow
def test_under_xdist_no_other_test_runs_beside_one_that_measures(run, pytester, timings):
    pytest.importorskip("xdist")
    source = """
        import json, time
        import pytest

        def busy(name, seconds):
            start = time.monotonic()
            time.sleep(seconds)
            with open("spans", "a") as file:
                print(json.dumps([name, start, time.monotonic()]), file=file)

        def test_alone(steadyrt_assert):
            busy("alone", 1)
            steadyrt_assert.not_slower("same", than="old")

        @pytest.mark.parametrize("number", range(20))
        def test_other(number):
            busy("other", 0.2)

        def test_unannounced(request):
            request.getfixturevalue("steadyrt_assert").not_slower("same", than="old")
    """
    results = run(source, "-p", "xdist.plugin", "-n", "2")
    assert results["test_alone"] == ("passed", "")
    assert "InputError: Other workers of pytest-xdist" in results["test_unannounced"][1]
    (_, start, end), *others = sorted(map(json.loads, Path("spans").read_text().splitlines()))
    assert [ends <= start or starts >= end for _, starts, ends in others] == [True] * 20


def test_its_entry_point_loads_it_and_nothing_else_of_ours(pytester):
    text = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    name, value = re.search(r'entry-points\.pytest11\]\n(.+) = "(.+)"', text).groups()
    info = pytester.mkdir("plugin-1.dist-info")
    (info / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[pytest11]\n{name} = {value}\n")
    pytester.makepyfile("""
        import sys

        def test_unrelated(pytestconfig):
            assert pytestconfig.getoption("--steadyrt-undecided") == "fail"
            ours = {name.partition(".")[2] for name in sys.modules if name.startswith("steadyrt")}
            assert ours == {"", "_commands", "_version", "errors", "pytest_plugin"}
    """)
    pytester.runpytest_subprocess("-W", "error").assert_outcomes(passed=1)


def test_an_output_that_differs_fails_though_another_could_not_be_compared(run, pytester):
    two = "(float[2, 4] x) => (float[2, 4] y, float[2, 4] z) { y = Neg(x)  z = Abs(x) }"
    models.write_model(pytester.path / "two.onnx", two)
    models.write_model(
        pytester.path / "one.onnx", "(float[2, 4] x) => (float[2, 4] y) { y = Exp(x) }"
    )
    source = """
        def test_export(steadyrt_assert):
            steadyrt_assert.deterministic(
                "two.onnx", backend="onnxruntime", threads=1, levels="call", calls=4,
                reference="one.onnx",
            )
    """
    assert outcomes(run(source, "--steadyrt-undecided=skip")) == {"export": "failure"}


OUTPUTS = """
def test_same(steadyrt_assert):
    steadyrt_assert._is_alone = False
    steadyrt_assert.same_outputs("old.onnx", as_="old.onnx")

def test_not_rounding(steadyrt_assert):
    steadyrt_assert.same_outputs("new.onnx", as_="old.onnx")

def test_within_a_limit(steadyrt_assert):
    steadyrt_assert.same_outputs("new.onnx", as_="old.onnx", min_cosine=0.99)

def test_saved(steadyrt_assert):
    steadyrt_assert.same_outputs("new.onnx", as_="old", undecided="skip")

def test_speed(steadyrt_assert):
    steadyrt_assert.not_slower("new.onnx", than="old.onnx", atol=0, runs=1, run_time=0.01)
"""


def test_outputs_are_asserted_within_rounding_or_within_limits(run, timings, pytester, rng):
    graph, weights = "(float[1, 4] x) => (float[1, 8] y) { y = MatMul(x, w) }", rng.random((4, 8))
    for name, factor in (("old", 1), ("new", 1.01)):
        models.write_model(pytester.path / f"{name}.onnx", graph, w=(weights * factor).astype("f4"))
    results = run(OUTPUTS)
    assert outcomes(results) == {
        "same": "passed",
        "not_rounding": "failure",
        "within_a_limit": "passed",
        "saved": "skipped",
        "speed": "failure",
    }
    assert "by more than rounding" in results["test_not_rounding"][1]
    assert "latency" not in results["test_not_rounding"][1]
    assert "B: Its outputs are beyond the tolerance" in results["test_speed"][1]
