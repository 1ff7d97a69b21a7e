"""`steadyrt report`."""

from typing import Annotated

from typer import Argument, Option

import steadyrt
from steadyrt.cli.shared import Debug, Html, Json, Text, exit_codes, show


def report(
    records: Annotated[
        list[str], Argument(metavar="RECORD", help="What -o saved, or - for stdin.")
    ],
    html: Html = None,
    markdown: Annotated[
        Text, Option(metavar="FILE", help="Write Markdown. With no file named, it is printed.")
    ] = None,
    csv: Annotated[Text, Option(metavar="FILE", help="Write a row for each query.")] = None,
    as_json: Json = False,
    output: Annotated[
        Text, Option("--output", "-o", metavar="FILE", help="Save what --json prints.")
    ] = None,
    debug: Debug = False,
) -> None:
    """Show saved records as one page with charts, as Markdown, or as CSV."""
    with exit_codes(debug, as_json):
        record = steadyrt.report(records, html=html, markdown=markdown, csv=csv, output=output)
        if as_json or record.files:
            show(record, as_json)
        else:
            print(record.markdown, end="")
