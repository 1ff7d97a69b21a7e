"""What `report` made."""

from steadyrt.records.record import Record


class Report(Record, kw_only=True, tag="report"):
    """Its findings are those of the records, each with its record as the source if it had none."""

    sources: list[str]
    """The records' files. One that was given in memory is named by its position, as "record 2"."""
    files: list[str]
    """The files that were written."""
    markdown: str
