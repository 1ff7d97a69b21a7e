"""Markdown, as a CommonMark parser with GitHub's tables reads it."""

import pytest
from markdown_it import MarkdownIt
from reported import ODD_NAMES, RECORDINGS, renamed

import steadyrt
from steadyrt.records.finding import Finding
from steadyrt.records.layers import LayerTime
from steadyrt.render.text import printable
from steadyrt.render.views import sections_of

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def parsed(record):
    return PARSER.parse(steadyrt.report(record).markdown)


def texts(tokens):
    return ["".join(part.content for part in one.children) for one in tokens if one.children]


def structure(tokens):
    """Without what only holds text."""
    parts = (part for token in tokens for part in (token, *(token.children or ())))
    return [part.type for part in parts if part.type not in ("text", "code_inline")]


def recording(kind):
    return steadyrt.load(next(path for path in RECORDINGS if path.name.startswith(kind)))


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_it_says_what_the_terminal_says_and_fits_a_comment(path):
    record = steadyrt.load(path)
    read = "\n".join(texts(parsed(record)))
    for section in sections_of(record):
        for text in (*section.answer, *(finding.message for finding in section.findings)):
            assert text in read
    assert len(steadyrt.report(record).markdown) < 32_000


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_names_add_no_markup_and_mention_nobody(path, tmp_path):
    for name in ODD_NAMES:
        tokens = parsed(renamed(path, name, tmp_path))
        assert structure(tokens) == structure(parsed(renamed(path, "plain", tmp_path))), name
        prose = [p.content for token in tokens for p in token.children or () if p.type == "text"]
        assert not {"@", "$", "#", "<"} & set("".join(prose))


def test_a_name_in_a_table_is_read_back_whole():
    record = recording("profile")
    record.profiles[0].layers = [LayerTime(name, 1.0) for name in ODD_NAMES]
    assert set(map(printable, ODD_NAMES)) <= set(texts(parsed(record)))


def test_a_command_cannot_close_its_fence():
    record = recording("doctor")
    record.command = ["steadyrt", "```", "a\n```\nb"]
    (fence,) = (token for token in parsed(record) if token.type == "fence")
    assert fence.content == "steadyrt '```' $'a\\x0a```\\x0ab'\n"


def test_a_findings_quote_of_several_words_is_one_piece_of_code():
    record = recording("doctor")
    said = "Its error is `@all: out of <b>memory</b>`. A stray ` stays (`a_b c`)."
    record.findings = [Finding("run-failed", "error", said, "")]
    tokens = parsed(record)
    code = [p.content for token in tokens for p in token.children or () if p.type == "code_inline"]
    assert code[:3] == ["@all: out of <b>memory</b>", "`", "a_b c"]
    assert "Error: Its error is @all: out of <b>memory</b>. A stray ` stays (a_b c)." in texts(
        tokens
    )


def test_the_table_follows_the_warnings_and_precedes_the_notes():
    record = recording("lock")
    record.findings = [Finding("a", "warning", "Careful.", ""), Finding("b", "info", "Also.", "")]
    text = steadyrt.report(record).markdown
    places = [text.index(part) for part in ("Careful.", "#### Result", "| candidate", "Also.")]
    assert places == sorted(places)
    assert text.index("Also.") < text.index("#### Details")


@pytest.mark.parametrize("title", [*ODD_NAMES, "Closed #"])
def test_a_title_is_read_back_whole(title):
    tokens = PARSER.parse(steadyrt.report(recording("lock"), title=title).markdown)
    assert (tokens[0].tag, texts(tokens)[0]) == ("h2", printable(title))
