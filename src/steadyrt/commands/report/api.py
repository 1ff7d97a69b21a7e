"""The options of `steadyrt report`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

from steadyrt.errors import InputError
from steadyrt.formats import output_kinds
from steadyrt.interface.config import Config
from steadyrt.interface.values import File, Text
from steadyrt.records.flag import REPEATABLE, Argument, Flag, Value

if TYPE_CHECKING:
    from steadyrt.records.report import Report


def _to_records(given: Any) -> list[Any]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    if not (records := list(given) if is_several else [given]):
        raise InputError("Name the records to report. Every command saves one with -o FILE.")
    return records


class ReportConfig(Config, frozen=True, kw_only=True):
    """The options of `steadyrt.report`.

    `records` are records or their files. The result always contains the Markdown.
    """

    example = "before.json after.json --html report.html"

    records: Annotated[
        list[Any],
        Value("RECORD", "", _to_records),
        Argument("Files that -o saved, or - for stdin.", cli_type=REPEATABLE),
    ]
    html: Annotated[File | None, Flag("Write a page with charts.", writes=output_kinds.PAGE)] = None
    markdown: Annotated[
        File | None,
        Flag("Write Markdown. If no file is named, it is printed.", writes=output_kinds.MARKDOWN),
    ] = None
    csv: Annotated[File | None, Flag("Write a row for each query.", writes=output_kinds.CSV)] = None
    summary_csv: Annotated[
        File | None,
        Flag("Write a row for each record, with its figures.", writes=output_kinds.SUMMARY_CSV),
    ] = None
    bencher: Annotated[
        File | None, Flag("Write the figures as JSON for Bencher.", writes=output_kinds.BENCHER)
    ] = None
    title: Annotated[Text | None, Flag("The heading of the page and the Markdown.")] = None
    output: Annotated[File | None, Flag("Save what --json prints.")] = None

    def text(self, result: "Report") -> str | None:
        return None if result.files else result.markdown.removesuffix("\n")
