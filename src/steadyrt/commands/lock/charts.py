"""The chart of a search."""

from steadyrt.commands.lock.names import candidate_names
from steadyrt.commands.lock.view import fastest_first, roles
from steadyrt.records.figures import Estimate
from steadyrt.records.locking import LockSearch
from steadyrt.render.charts.canvas import MUTED, SERIES, Chart
from steadyrt.render.charts.rows import Row, times_chart
from steadyrt.render.document import Topic


def charts(record: LockSearch, _: LockSearch) -> list[Chart]:
    names = candidate_names(record)
    rows = [
        Row(
            "; ".join([names[one.number], *roles(record, one.number)]),
            Estimate(one.race_ms),
            [times[one.number] for times in record.rounds if one.number in times],
            SERIES[0] if one.number == record.winner else MUTED,
        )
        for one in fastest_first(record)
        if one.race_ms
    ]
    caption = "Each dot is a run. The line marks the candidate's time in the race."
    return [times_chart(Topic.BUILDS, rows, record.metric, caption)] if len(rows) > 1 else []
