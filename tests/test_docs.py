"""The manual's examples run, and its tables are complete."""

import re
import shlex
from pathlib import Path

import pytest
from command import steadyrt

from steadyrt.formats.trtexec.flags import FLAGS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICKER = {
    "bench": "--max-time 1",
    "compare": "--max-time 1",
    "variance": "--builds 2 --runs 1 --run-time 0.05",
    "determinism": "--levels call --calls 4",
    "warmup": "--rest 0 --runs 1 --run-time 0.05 --no-idle",
    "profile": "--runs 1 --run-time 0.05",
}


def blocks(language):
    pattern = rf"^```{language}\n(.*?)^```"
    return [block for page in PAGES for block in re.findall(pattern, page.read_text(), re.M | re.S)]


def commands_that_need_no_file_of_the_users():
    lines = (line for block in blocks("sh") for line in block.splitlines())
    return [line for line in lines if re.match("steadyrt .*(demo:|tests/|--metric)", line)]


@pytest.mark.parametrize("line", commands_that_need_no_file_of_the_users())
def test_a_command_runs(line, tmp_path):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    _, name, *arguments = shlex.split(line, comments=True)
    quick = [] if "--from" in arguments else QUICKER.get(name, "").split()
    assert steadyrt(name, *arguments, *quick, cwd=tmp_path).stdout


@pytest.mark.parametrize("code", blocks("python"))
def test_python_runs(code, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec(code, names)
    assert names["record"].findings


def test_links_lead_to_pages():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_every_finding_is_listed():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    ids = set(re.findall(r'Finding\(\s*(?:id=)?"([a-z0-9-]+)"', source))
    listed = set(re.findall(r"`([a-z0-9-]+)`", (ROOT / "docs" / "findings.md").read_text()))
    assert len(ids) > 30
    assert ids <= listed


def test_every_trtexec_flag_is_listed():
    assert set(FLAGS) <= set(re.findall(r"`--(\w+)`", (ROOT / "docs" / "trtexec.md").read_text()))
