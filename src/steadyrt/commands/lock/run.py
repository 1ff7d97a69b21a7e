"""Runs `steadyrt lock`."""

from collections.abc import Callable
from contextlib import ExitStack

from steadyrt.commands.lock.api import LockConfig
from steadyrt.commands.lock.candidates import CandidateBuilder, Gate
from steadyrt.commands.lock.exclusive import exclusive
from steadyrt.commands.lock.fleet import lock_fleet
from steadyrt.commands.lock.pool import CandidatePool, next_turn
from steadyrt.commands.lock.progress import progress_file
from steadyrt.commands.lock.search import Search, Timing
from steadyrt.commands.lock.state import Asked, SearchState, earlier_lock, resumable
from steadyrt.errors import InputError, MismatchError
from steadyrt.fleet.discovery import open_fleet
from steadyrt.fleet.job_spec import JobSpec
from steadyrt.fleet.selection import to_spread
from steadyrt.formats.files import Destination
from steadyrt.interface.context import Context
from steadyrt.records.locking import LockSearch
from steadyrt.runner import lifecycle
from steadyrt.runner.built_model import find_model
from steadyrt.runner.targets import detect_target
from steadyrt.search.accuracy import Limits


def run(config: LockConfig, context: Context) -> LockSearch:
    path, status = config.lock, context.status
    spread = to_spread(config, config.fleet)
    request = lifecycle.free_request(config.model, config)
    limits = Limits(config.accuracy.tolerance, config.min_cosine)
    gate = Gate(config.accuracy.chosen_reference, limits)
    if any(limits) and not gate.reference:
        raise InputError("A limit on the error would have no effect with --no-reference.")
    timing = Timing(config.max_time, config.run_time, config.runs)
    asked = Asked(request, path, config.replace, config.builds, config.grid, gate, config.metric)

    context.destinations[:0] = map(Destination, (path, progress_file(path)))
    others = [find_model(gate.reference).path] if isinstance(gate.reference, str) else []
    context.check_destinations([*lifecycle.input_files(request), *others])
    earlier_lock(path)
    widest = asked.widest_options()
    with exclusive(path, status):
        if spread:
            brief = JobSpec(request, reference=gate.reference)
            with open_fleet(spread, brief, context, widest) as fleet:
                record, error = lock_fleet(fleet, asked, config.margin, timing)
        else:
            status("reading the model")
            here = detect_target(request._replace(options=widest))
            context.check_destinations(here.files)
            record, error = _search(SearchState(asked, here, config.margin, timing), status), None
    if not record.verified:
        error = error or MismatchError(f"{path} was not written.")
        error.record = record
        raise error
    return record


def _search(quest: SearchState, status: Callable[[str], None]) -> LockSearch:
    asked = quest.asked
    with ExitStack() as stack, resumable([quest]):
        field = CandidatePool(
            CandidateBuilder(asked.request, quest.here.target, asked.gate, status),
            quest.so_far,
            stack,
        )
        while turn := next_turn(quest.so_far, quest.recipes, asked.builds):
            field.add(turn)
            quest.keep()
        entry = Search(field, quest.record, quest.timing, quest.keep, status).run()
    resumed = quest.so_far.candidates[: quest.record.resumed]
    if not entry and any(one.rejected_for == "rebuild" for one in resumed):
        quest.restart()
        return _search(quest, status)
    return quest.conclude(entry)
