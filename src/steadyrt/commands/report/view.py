"""Says which files `report` wrote."""

from steadyrt.records.report import Report
from steadyrt.render.document import Section
from steadyrt.render.text import counted


def sections(record: Report, most: int | None) -> list[Section]:
    files = ", ".join(record.files) or "no file"
    answer = f"Wrote {files}, from {counted(len(record.sources), 'record')}."
    # The other findings are the records' own, and the report shows them.
    findings = [one for one in record.findings if one.id in ("no-samples", "no-figures")]
    return [Section(answer=[answer], findings=findings)]
