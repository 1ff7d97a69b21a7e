"""The manual's examples run, and its tables are complete."""

import re
import shlex
from pathlib import Path

import pytest
from command import steadyrt
from users_files import write_users_files

from steadyrt import load, to_text
from steadyrt.cli.running import load_command
from steadyrt.formats.trtexec.flags import FLAGS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICKER = {
    "bench": "--max-time 1",
    "compare": "--max-time 1",
    "determinism": "--calls 4 --runs 2 --builds 2 --no-reference",
    "doctor": "--max-time 1",
    "lock": "--max-time 1 --runs 1 --run-time 0.05",
    "profile": "--runs 1 --run-time 0.05",
    "sweep": "--max-time 2 --run-time 0.05",
    "variance": "--builds 2 --runs 1 --run-time 0.05",
    "warmup": "--rest 0 --runs 1 --run-time 0.05 --pauses 0,1",
}
# These need a GPU, a cluster, another package or a program. Tests of their own run the like.
ONLY_PARSED = re.compile(
    "--(fp16|compile|min-shapes|devices|scheduler|backend (reference|trtexec)|trtexec|python)|cmd:"
)
WRITTEN_FILES = re.compile(r"--(?:csv|export[\w-]+|html|lock|markdown|save-[\w-]+)[ =](\S+)")
HAS_ANSWER = {
    "bench": lambda record: record.runs and record.estimates.latency_ms.value > 0,
    "build": lambda record: record.verified and record.same_bits,
    "compare": lambda record: record.contrasts and record.ratio.value > 0,
    "determinism": lambda record: record.levels.call.exact,
    "diff": lambda record: [change.layer for change in record.changed] == ["conv"],
    "doctor": lambda record: "onnxruntime" in {one.name for one in record.backends if one.works},
    "explain": lambda record: record.runs or record.definitions,
    "lock": lambda record: record.verified and record.time_ms.value > 0,
    "profile": lambda record: record.profiles and all(one.layers for one in record.profiles),
    "report": lambda record: re.search(r"\d [mµ]s", record.markdown),
    "sweep": lambda record: record.named(record.best).items_per_s.value > 0,
    "trtexec": lambda record: record.estimates.throughput_qps.value > 0,
    "variance": lambda record: record.builds and record.mean_ms.value > 0,
    "warmup": lambda record: record.run_means_ms and min(record.run_means_ms) > 0,
}


def blocks(language):
    pattern = rf"^```{language}\n(.*?)^```"
    return [block for page in PAGES for block in re.findall(pattern, page.read_text(), re.M | re.S)]


def commands(block):
    lines = (line for line in block.splitlines() if re.match("steadyrt [a-z]", line))
    return [shlex.split(line, comments=True)[1:] for line in lines]


def assert_shows(name, record, shown):
    """The output gives the result that was saved."""
    if name == "trtexec":
        throughput = float(re.search(r"Throughput: (\S+) qps", shown)[1])
        assert throughput == pytest.approx(record.estimates.throughput_qps.value, rel=0.01)
        assert shown.splitlines()[-1].startswith("&&&& PASSED")
    elif name == "report" and not record.files:
        assert shown == record.markdown
    else:
        assert shown == to_text(record) + "\n"


@pytest.mark.slow
@pytest.mark.parametrize("block", list(filter(commands, blocks("sh"))), ids=lambda b: b[9:50])
def test_commands_run_in_their_order(block, tmp_path, rng):
    write_users_files(tmp_path, rng)
    for name, *arguments in commands(block):
        if ONLY_PARSED.search(" ".join(arguments)):
            assert load_command(name).make_context(name, arguments).params
            continue
        builds = re.search("onnx|demo:", " ".join(arguments)) or name == "doctor"
        quick = QUICKER.get(name, "").split() if builds else []
        if "-o" not in arguments:
            arguments += ["-o", f"saved-{name}.json"]
        shown = steadyrt(name, *arguments, *quick, cwd=tmp_path).stdout
        record = load(tmp_path / arguments[arguments.index("-o") + 1])
        assert HAS_ANSWER[name](record), shown
        assert_shows(name, record, shown)
        for file in map(Path, WRITTEN_FILES.findall(" ".join(arguments))):
            # Several profiles are numbered, as in profile.1.json.
            written = tmp_path.glob(f"{file.stem}*{file.suffix}")
            assert any(path.stat().st_size for path in written), file


@pytest.mark.parametrize("code", blocks("python"))
def test_python_runs(code, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec(code, names)
    assert names["record"].findings
    assert HAS_ANSWER[names["record"].__struct_config__.tag](names["record"])


def test_links_lead_to_pages_and_their_headings():
    for page in PAGES:
        for target, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if heading:
                titles = re.findall("^#+ (.+)", path.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert heading in anchors, f"{page.name}: {target}#{heading}"


def test_every_finding_is_listed():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    ids = set(re.findall(r'Finding\(\s*(?:id=)?"([a-z0-9-]+)"', source))
    listed = set(re.findall(r"`([a-z0-9-]+)`", (ROOT / "docs" / "findings.md").read_text()))
    assert len(ids) > 30
    assert ids <= listed


def test_every_trtexec_flag_stands_beside_ours():
    rows = re.findall(r"^\| (`.+) \| (.+) \|$", (ROOT / "docs" / "trtexec.md").read_text(), re.M)
    ours = {
        flag
        for param in load_command("bench").params
        for flag in (*param.opts, *param.secondary_opts)
    }
    listed = {"backend"}
    for left, right in rows:
        theirs, named = re.findall(r"`--(\w+)`", left), re.findall(r"`(--[\w-]+)`", right)
        listed.update(theirs)
        assert set(named) <= ours
    assert listed == set(FLAGS)
