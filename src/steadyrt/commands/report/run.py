"""Runs `steadyrt report`."""

import math
import os
from pathlib import Path

from msgspec import structs

from steadyrt.commands.report.api import ReportConfig
from steadyrt.errors import InputError
from steadyrt.formats.files import PathLike, path_text, write_atomically
from steadyrt.formats.privacy import anonymous, anonymous_copy
from steadyrt.formats.record_file import AnyRecord, is_record, parse_record
from steadyrt.formats.text_file import read_text
from steadyrt.interface.context import Context
from steadyrt.interface.values import to_path
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.record import Record
from steadyrt.records.report import Report
from steadyrt.render.markdown import to_markdown
from steadyrt.render.samples_csv import to_csv
from steadyrt.render.views import lacks_samples, outline

_FLAGS_BY_SUFFIX = {".html": "--html", ".htm": "--html", ".md": "--markdown", ".csv": "--csv"}


def run(config: ReportConfig, context: Context) -> Report:
    given, page, post, table = config.records, config.html, config.markdown, config.csv
    if config.output and (flag := _FLAGS_BY_SUFFIX.get(config.output.suffix.lower())):
        raise InputError(f"-o saves a record, which is JSON. For {config.output}, use {flag}.")
    context.check_destinations(to_path(one) for one in given if isinstance(one, str | os.PathLike))
    named = [_named(one, number) for number, one in enumerate(given, 1)]

    post_text = to_markdown(named)
    texts = {post: post_text} if post else {}
    if table:
        if (rows := to_csv(named)) is None:
            raise InputError(
                "There are no queries to write as CSV. They are in what -o saves of bench, "
                "trtexec, variance, compare, warmup, profile or explain, and never in --json."
            )
        texts[table] = rows
    if page:
        # matplotlib takes most of a second to import.
        from steadyrt.render.html import to_html

        texts[page] = to_html(named)
    for path, text in texts.items():
        write_atomically(path, text.encode())

    return Report(
        sources=[name for name, _ in named],
        files=[path_text(path) for path in (page, post, table) if path],
        markdown=post_text,
        findings=by_severity(finding for pair in named for finding in _findings(*pair)),
    )


def _named(given: AnyRecord | PathLike, number: int) -> tuple[str, AnyRecord]:
    if isinstance(given, str | os.PathLike):
        name, record = _read(to_path(given))
    elif isinstance(given, Record):
        name, record = f"record {number}", given
    else:
        raise InputError(f"A report takes records or their files, not a {type(given).__name__}.")
    if isinstance(record, Report):
        raise InputError(f"{name} is the record of a report. Name the records that it was made of.")
    return anonymous(name), anonymous_copy(record)


def _read(path: Path) -> tuple[str, AnyRecord]:
    file = read_text(path, math.inf)
    if not is_record(file):
        raise InputError(
            f"{file.name} is not a whole steadyrt record, as -o saves one. For the files of "
            "trtexec and other tools, use steadyrt explain with --html."
        )
    record = parse_record(file)
    try:
        outline(record)
    except (ArithmeticError, LookupError, ValueError) as error:
        # Its types fit, but a script has taken something out, such as its runs.
        raise InputError(
            f"{file.name} is not a whole steadyrt record: its parts do not fit together ({error})."
        ) from error
    return file.name, record


def _findings(name: str, record: AnyRecord) -> list[Finding]:
    findings = [structs.replace(one, source=one.source or name) for one in record.findings]
    if lacks_samples(record):
        message = f"{name} lacks its raw samples, so charts and CSV do not have its queries."
        findings.append(
            Finding("no-samples", "info", message, "Save it with -o, not --json.", name)
        )
    return findings
