"""The chart of a search."""

from steadyrt.records.figures import Estimate
from steadyrt.records.locking import Candidate, LockSearch
from steadyrt.render.charts.canvas import (
    MUTED,
    SERIES,
    Chart,
)
from steadyrt.render.charts.rows import Row, times_chart
from steadyrt.render.document import Topic


def charts(record: LockSearch, _: LockSearch) -> list[Chart]:
    def row(one: Candidate) -> Row:
        locked, typical = one.number == record.winner, one.number in record.typical
        return Row(
            ", ".join([str(one.number), *["locked"] * locked, *["typical"] * typical]),
            Estimate(one.race_ms or 0),
            [times[one.number] for times in record.rounds if one.number in times],
            SERIES[0] if locked else MUTED,
        )

    raced = [one for one in record.candidates if one.state == "raced" and one.race_ms]
    rows = sorted(map(row, raced), key=lambda row: row.value.value)
    caption = "A dot is a run, and the stroke is the candidate's time in the race."
    if record.verified:
        caption += " A race flatters its winner, so the answer above comes from fresh runs."
    return [times_chart(Topic.BUILDS, rows, record.metric, caption)] if len(rows) > 1 else []
