"""The main figures of a search: the winner's time on each kind of device."""

from msgspec import structs

from steadyrt.commands.lock.names import candidate_names, varied_options
from steadyrt.records.locking import LockSearch
from steadyrt.render.results import Result, time_figures


def results(record: LockSearch) -> list[Result]:
    return [_result(one) for one in (record, *record.other_kinds)]


def _result(record: LockSearch) -> Result:
    # Another commit may have another winner, and must still continue the same history.
    varied, build = varied_options(record), structs.replace(record.build, lock=None)
    options = record.options.given_values(but=varied)
    if varied:
        options["grid"] = ",".join(varied)
    if not (record.verified and record.winner):
        return Result(record.model.name, options, build, {}, "nothing locked")
    figures = time_figures(record.metric, record.time_ms)
    verdict = f"locked {candidate_names(record)[record.winner]}"
    return Result(record.model.name, options, build, figures, verdict)
