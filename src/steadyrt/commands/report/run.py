"""Runs `steadyrt report`."""

import math
import os
from pathlib import Path

from msgspec import structs

from steadyrt.commands.report.api import ReportConfig
from steadyrt.errors import InputError
from steadyrt.formats.files import path_text, write_atomically
from steadyrt.formats.privacy import anonymous, anonymous_copy
from steadyrt.formats.record_file import is_record, parse_record
from steadyrt.formats.text_file import read_text
from steadyrt.interface.context import Context
from steadyrt.interface.values import to_path
from steadyrt.records.any_record import AnyRecord
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.record import Record
from steadyrt.records.report import Report
from steadyrt.render.bencher import to_bencher
from steadyrt.render.markdown import to_markdown
from steadyrt.render.samples_csv import to_csv
from steadyrt.render.summary_csv import to_summary_csv
from steadyrt.render.views import lacks_samples, results, sections_of

_FLAGS_BY_SUFFIX = {".html": "--html", ".htm": "--html", ".md": "--markdown", ".csv": "--csv"}
_WHO_HAS_FIGURES = (
    "They come from bench, trtexec, variance and compare, and from a search's winner."
)


def run(config: ReportConfig, context: Context) -> Report:
    if config.output and (flag := _FLAGS_BY_SUFFIX.get(config.output.suffix.lower())):
        raise InputError(f"-o saves a record, which is JSON. For {config.output}, use {flag}.")
    if not (config.html or config.markdown) and (
        config.csv or config.summary_csv or config.bencher
    ):
        config.refuse_unused(["title"], "it names what --html or --markdown writes")
    given = [to_path(one) if isinstance(one, str | os.PathLike) else one for one in config.records]
    context.check_destinations(one for one in given if isinstance(one, Path))
    named = [_named_record(one, number) for number, one in enumerate(given, 1)]

    markdown, texts = to_markdown(named, config.title), {}
    if config.html:
        # matplotlib takes most of a second to import.
        from steadyrt.render.html import to_html

        texts[config.html] = to_html(named, config.title)
    if config.markdown:
        texts[config.markdown] = markdown
    if config.csv:
        if (table := to_csv(named)) is None:
            raise InputError(
                "There are no queries to write as CSV. bench, trtexec, variance, compare, warmup, "
                "profile and explain save them with -o, but never with --json."
            )
        texts[config.csv] = table
    if config.summary_csv:
        texts[config.summary_csv] = to_summary_csv(named)
    findings = [finding for pair in named for finding in _findings(*pair)]
    if config.bencher:
        if (benchmarks := to_bencher(named)) is None:
            raise InputError(f"There are no figures to write for Bencher. {_WHO_HAS_FIGURES}")
        texts[config.bencher] = benchmarks
        findings += [_no_figures(name) for name, record in named if not _has_figures(record)]
    for path, text in texts.items():
        write_atomically(path, text.encode())

    return Report(
        sources=[name for name, _ in named],
        files=list(map(path_text, texts)),
        markdown=markdown,
        findings=by_severity(findings),
    )


def _named_record(given: AnyRecord | Path, number: int) -> tuple[str, AnyRecord]:
    if isinstance(given, Path):
        name, record = _read(given)
    elif isinstance(given, Record):
        name, record = f"record {number}", given
    else:
        raise InputError(f"A report takes records or their files, not a {type(given).__name__}.")
    if isinstance(record, Report):
        raise InputError(f"{name} is the record of a report. Name the records that it was made of.")
    return anonymous(name), anonymous_copy(record)


def _read(path: Path) -> tuple[str, AnyRecord]:
    file = read_text(path, math.inf)
    problem = f"{file.name} is not a complete steadyrt record"
    if not is_record(file):
        hint = "For the files of trtexec and other tools, use steadyrt explain with --html."
        raise InputError(f"{problem}, as -o saves one. {hint}")
    record = parse_record(file)
    try:
        sections_of(record)
        results(record)
    except (ArithmeticError, LookupError, ValueError) as error:
        # Its types are right, but a script has removed something, such as its runs.
        raise InputError(f"{problem}: its parts do not fit together ({error}).") from error
    return file.name, record


def _has_figures(record: AnyRecord) -> bool:
    return any(list(result.known_figures()) for result in results(record))


def _no_figures(name: str) -> Finding:
    message = f"{name} has no figures for Bencher, and is left out of that file."
    return Finding("no-figures", "info", message, _WHO_HAS_FIGURES, name)


def _findings(name: str, record: AnyRecord) -> list[Finding]:
    findings = [structs.replace(one, source=one.source or name) for one in record.findings]
    if lacks_samples(record):
        message = f"{name} lacks its raw samples, so charts and CSV do not have its queries."
        remedy = "Save it with -o, not --json."
        findings.append(Finding("no-samples", "info", message, remedy, name))
    return findings
