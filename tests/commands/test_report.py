import html
import itertools
import json
import re
import shutil
import subprocess
import sys

import models
import pytest
from command import QUICK, as_json, finding_ids, lucky_tensorrt, steadyrt
from files import H100, H200, RECORD_FORMAT_1, write_runs
from reported import ODD_NAMES
from typer.main import get_command

import steadyrt as api
from steadyrt.cli.app import app
from steadyrt.cli.running import load_command
from steadyrt.records.machine import Place

COMPARISON = H100 / "compare-format-1.json.gz"


def page_text(path):
    return html.unescape(re.sub(r"<[^>]*>", "", path.read_text(encoding="utf-8")))


def code_of(record):
    return re.search(r"```\w+\n(.*)\n```", api.report(record).markdown)[1]


def test_it_writes_each_form_and_passes_the_findings_on(tmp_path):
    page, post, table, saved = (tmp_path / name for name in ("r.html", "r.md", "r.csv", "r.json"))
    flags = ("--html", page, "--markdown", post, "--csv", table, "-o", saved)
    printed = as_json("report", RECORD_FORMAT_1, COMPARISON, *flags)
    assert printed["files"] == [str(page), str(post), str(table)]
    assert printed["markdown"] == post.read_text(encoding="utf-8") == api.load(saved).markdown
    own = {
        (f.id, f.source or str(p))
        for p in (RECORD_FORMAT_1, COMPARISON)
        for f in api.load(p).findings
    }
    assert {(f["id"], f["source"]) for f in printed["findings"]} == own
    assert "B is faster than A" in page_text(page)
    assert table.read_text().startswith("record,device,side,build,run,phase,query,start_ms,")


def test_with_no_file_it_prints_markdown():
    assert steadyrt("report", COMPARISON).stdout == api.report(COMPARISON).markdown


def test_a_record_from_json_says_that_it_lacks_its_samples(tmp_path):
    (tmp_path / "r.json").write_text(json.dumps(as_json("explain", H200 / "times.json.gz")))
    printed = as_json("report", "r.json", "--html", "r.html", cwd=tmp_path)
    assert "no-samples" in finding_ids(printed)
    assert "lacks its raw samples" in page_text(tmp_path / "r.html")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.json"], "missing.json does not exist"),
        (["."], "Cannot read ."),
        ([""], "A path is empty"),
        ([H200 / "trtexec.log"], "steadyrt explain with --html"),
        ([H200 / "report-format-1.json.gz"], "the record of a report"),
        ([H200 / "inductor-format-1.lock"], "not a complete steadyrt record"),
        (["r.gz", "--csv", "r.gz"], "r.gz is an input too"),
        (["r.gz", "--csv", "r.html"], "r.html is another output too"),
        (["r.gz", "--markdown", "nowhere/r.md"], "nowhere does not exist"),
        (["r.gz", "--title", " "], "--title cannot be"),
        (["r.gz", "--bencher", "r.gz"], "r.gz is an input too"),
        (["r.gz", "r.gz", "--bencher", "b.json"], "the same name in Bencher"),
        ([H100 / "doctor-format-1.json.gz", "--bencher", "b.json"], "no figures"),
        (["r.gz", "-o", "other.html"], "use --html"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(tmp_path, arguments, message):
    shutil.copy(RECORD_FORMAT_1, tmp_path / "r.gz")
    printed = as_json("report", *arguments, "--html", "r.html", cwd=tmp_path, status=2)
    assert message in printed["findings"][0]["message"]
    assert [path.name for path in tmp_path.iterdir()] == ["r.gz"]
    assert (tmp_path / "r.gz").read_bytes() == RECORD_FORMAT_1.read_bytes()


@pytest.mark.parametrize(("path", "key"), [(RECORD_FORMAT_1, "runs"), (COMPARISON, "sides")])
def test_a_record_that_a_script_emptied_is_named(tmp_path, path, key):
    record = api.load(path)
    setattr(record, key, [])
    api.save(record, tmp_path / "cut.json")
    with pytest.raises(api.InputError, match=r"cut\.json is not a complete steadyrt record"):
        api.report([path, tmp_path / "cut.json"])


@pytest.mark.parametrize("records", [[], [{"kind": "bench"}], None, 3])
def test_python_refuses_what_is_no_record(records):
    with pytest.raises(api.InputError, match="record"):
        api.report(records)


def test_every_command_has_the_flag():
    for name in get_command(app).commands:
        flags = {flag for parameter in load_command(name).params for flag in parameter.opts}
        assert {"--html", "--title"} <= flags, name


def test_a_command_names_its_page(tmp_path):
    steadyrt("explain", H200 / "trtexec.log", "--html", tmp_path / "r.html", "--title", "A & B")
    assert "<title>A &amp; B · steadyrt</title>" in (tmp_path / "r.html").read_text("utf-8")


def test_each_form_replaces_its_own_kind_of_file_and_no_other(tmp_path):
    paths = {name: tmp_path / name for name in ("html", "markdown", "summary_csv", "bencher")}
    for title in ("First", None, "Last"):
        api.report(H200 / "lock-format-1.json.gz", title=title, **paths)
    assert paths["markdown"].read_text("utf-8").startswith("## Last\n")
    for name, other in itertools.permutations(paths, 2):
        with pytest.raises(api.InputError, match="would be overwritten"):
            api.report(COMPARISON, **{name: paths[other]})


def test_a_title_that_names_nothing_is_refused(tmp_path):
    with pytest.raises(api.InputError, match="--title would have no effect"):
        api.report(COMPARISON, title="Ours", summary_csv=tmp_path / "s.csv")


@pytest.mark.parametrize(
    "arguments",
    [
        ["bench", "demo:tiny", *QUICK],
        [
            "trtexec",
            "--onnx=demo:tiny",
            "--backend=onnxruntime",
            "--duration=0.05",
            "--dumpProfile",
        ],
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_measurement_writes_the_page_of_its_saved_record(tmp_path, arguments):
    arguments = [*arguments, "-o", "r.json", "--html=r.html"]
    printed = as_json(*arguments, cwd=tmp_path)
    assert printed["command"] == ["steadyrt", *arguments, "--json"]
    api.report(tmp_path / "r.json", html=tmp_path / "again.html")
    assert (tmp_path / "r.html").read_bytes() == (tmp_path / "again.html").read_bytes()
    assert ("Layers\n" in page_text(tmp_path / "r.html")) == ("--dumpProfile" in arguments)
    assert " ".join(printed["command"]) in page_text(tmp_path / "r.html")


def test_a_failed_gate_still_writes_the_page(tmp_path, rng):
    sides = [write_runs(tmp_path / name, rng, [ms] * 4) for name, ms in (("a", 1.0), ("b", 1.5))]
    page = sides[1] / "r.html"
    for _ in range(2):  # The second time, the page lies among the inputs.
        printed = as_json("compare", *sides, "--fail-if-slower", "2%", "--html", page, status=1)
        assert len(printed["sides"][1]["builds"][0]["runs"]) == 4
        assert "over the limit of 2%" in page_text(page)


def test_a_search_that_locks_nothing_still_writes_the_page(tmp_path):
    arguments = (models.ones(tmp_path), "--lock", tmp_path / "m.lock")
    env = lucky_tensorrt(tmp_path, {"error": 1})
    steadyrt("lock", *arguments, "--builds", 1, "--html", tmp_path / "r.html", env=env, status=1)
    assert "Nothing was locked." in page_text(tmp_path / "r.html")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bench demo:tiny --html nowhere/r.html", "nowhere does not exist"),
        ("bench demo:tiny --title Ours", "--title would have no effect"),
        ("bench demo:tiny --title= --html r.html", "--title cannot be"),
        ("bench demo:tiny --html runs", "is a folder"),
        ("bench demo:tiny --html r -o ./r", "is another output too"),
        ("bench demo:tiny --inputs input:link.html --html link.html", "is not a page"),
        ("trtexec --onnx=demo:tiny --exportTimes=r.html --html r.html", "is another output too"),
        ("trtexec --onnx=demo:tiny --skipInference --html r.html", "no record or page"),
        ("explain runs --html runs/run0.csv", "is not a page"),
        ("explain runs --html runs/run1.html", "is not a page"),
        ("explain runs --html link.html", "is not a page"),
    ],
)
def test_a_bad_destination_is_refused_before_any_work(tmp_path, rng, arguments, message):
    runs = write_runs(tmp_path / "runs", rng, [1.0, 1.0])
    (runs / "run1.csv").rename(runs / "run1.html")
    (tmp_path / "link.html").symlink_to(runs / "run0.csv")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    done = steadyrt(*arguments.split(), "--json", cwd=tmp_path, status=2)
    assert message in json.loads(done.stdout)["findings"][0]["message"]
    assert done.stderr.startswith("error:")
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_page_that_cannot_be_written_does_not_lose_the_result():
    done = steadyrt("explain", H200 / "trtexec.log", "--json", "--html", "/dev/full", status=2)
    assert json.loads(done.stdout)["runs"]
    assert "No space left" in done.stderr


def test_the_command_can_be_pasted_into_a_shell():
    record, words = api.load(RECORD_FORMAT_1), [*ODD_NAMES, "", "it's\\\t", "~", "a  b"]
    record.command = ["printf", "%s\\0", *words]
    done = subprocess.run(["bash", "-c", code_of(record)], capture_output=True, check=True)
    assert done.stdout.decode().split("\0")[:-1] == words


def test_a_record_from_python_gets_a_call_that_builds_the_same():
    record = api.bench("demo:tiny", backend="onnxruntime", threads=1, runs=1, run_time=0.05)
    assert record.command is None
    again = eval(code_of(record), {"steadyrt": api})
    assert (again.model, again.options, len(again.runs)) == (record.model, record.options, 1)


@pytest.mark.parametrize("name", ["lock", "build"])
def test_an_old_record_from_python_says_that_it_has_no_call(name):
    markdown = api.report(H200 / f"{name}-format-1.json.gz").markdown
    assert "This record does not say how it was made." in markdown
    assert "torch_models.py:feed_forward" in markdown


@pytest.mark.parametrize("name", ["variance-fleet", "lock"])
def test_the_environment_of_a_fleet_names_its_devices(name):
    record = api.load(H200 / f"{name}-format-1.json.gz")
    place = Place("far:0", "host2", "Other GPU")
    if name == "lock":
        record.places = [place]
    else:
        record.devices[0].place = place
    environment = api.report(record).markdown.partition("#### Environment")[2]
    assert "far:0\n\n- **kind:** Other GPU" in environment


def test_only_a_page_imports_the_plotting_library():
    code = (
        "import sys, steadyrt, steadyrt.cli.app\n"
        "steadyrt.to_text(steadyrt.report(sys.argv[1]))\n"
        "print(sorted({'matplotlib', 'jinja2'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, COMPARISON], text=True) == "[]\n"
