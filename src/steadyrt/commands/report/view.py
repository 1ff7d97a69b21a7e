"""What `report` says of its own work."""

from steadyrt.records.report import Report
from steadyrt.render.document import Section
from steadyrt.render.text import counted


def sections(record: Report, most: int | None) -> list[Section]:
    files = ", ".join(record.files) or "no file"
    return [
        Section(
            answer=[f"Wrote {files}, from {counted(len(record.sources), 'record')}."],
            # The others are the records' own, and stand in the report.
            findings=[finding for finding in record.findings if finding.id == "no-samples"],
        )
    ]
