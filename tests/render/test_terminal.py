import subprocess
import sys

import pytest
from files import explained
from reported import ODD_NAMES
from rich.cells import cell_len

import steadyrt
from steadyrt.render import terminal
from steadyrt.render.document import Block, Facts, Heading, Section, Table, Topic
from steadyrt.render.text import printable

NAME_AND_TIME = [Heading("name", "name"), Heading("ms", "number")]


@pytest.fixture
def lines_of(monkeypatch):
    def draw(element):
        section = Section(blocks=[Block(Topic.DETAILS, element)])
        monkeypatch.setattr(terminal, "sections_of", lambda _: [section])
        return steadyrt.to_text(None).splitlines()

    return draw


def test_a_table_is_plain_whatever_the_terminal(lines_of, monkeypatch):
    for name, value in {"FORCE_COLOR": "1", "COLUMNS": "10", "TERM": "dumb"}.items():
        monkeypatch.setenv(name, value)
    columns = [*NAME_AND_TIME, Heading(kind="unit"), Heading("unused")]
    rows = [["a", "1.5", "±2%", ""], ["A row that spans the table"], ["  part", "10.25", "", ""]]
    assert lines_of(Table(columns, rows)) == [
        "  name        ms",
        "  a          1.5 ±2%",
        "  A row that spans the table",
        "    part   10.25",
    ]


@pytest.mark.parametrize("middle", ["x" * 200, "卷积层" * 5, "卷积层" * 30, "a" + "卷积层" * 30])
def test_columns_line_up_and_a_long_name_loses_its_middle(lines_of, middle):
    lines = lines_of(Table(NAME_AND_TIME, [[f"start{middle}end", "1.5"], ["가", "10.25"]]))
    (width,) = set(map(cell_len, lines))
    assert width <= 80
    assert lines[1].startswith("  start")
    assert lines[1].split()[-2].endswith("end")
    assert ("..." in lines[1]) == (len(middle) > 80)


def test_no_number_is_cut_in_a_table_that_cannot_fit(lines_of):
    table = Table(
        [Heading(kind="name"), *[Heading(kind="number")] * 8], [["n" * 50, *["1" * 12] * 8]]
    )
    assert lines_of(table)[0].split() == ["nnnn...nnnnn", *["1" * 12] * 8]


def test_names_in_a_table_stay_text(lines_of):
    names = [*ODD_NAMES, "[bold]x[/bold]", "[/nothing]", ":smile:"]
    lines = lines_of(Table([Heading(kind="name"), Heading()], [[name, "|"] for name in names]))
    assert [line[2:-1].rstrip() for line in lines] == list(map(printable, names))


@pytest.mark.parametrize("element", ["卷积层 " * 40, Facts([("层", "卷积层 " * 40)])])
def test_wrapped_text_counts_wide_characters_twice(lines_of, element):
    lines = lines_of(element)
    assert 74 <= max(map(cell_len, lines)) <= 80
    assert "".join(lines).count("卷积层") == 40


def test_a_layer_with_a_wide_name_fits(tmp_path):
    profile = '[{"count": 1}, {"name": "%s", "averageMs": 1}]' % (r"\u5377/" * 40)
    lines = steadyrt.to_text(explained(tmp_path, profile=profile)).splitlines()
    assert max(cell_len(line) for line in lines if "卷" in line) <= 80


def test_only_a_table_imports_rich():
    code = (
        "import sys, steadyrt\n"
        "steadyrt.to_text(steadyrt.explain(metric='all'))\n"
        "print('rich' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
