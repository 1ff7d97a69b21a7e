"""`steadyrt.lock`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from numbers import Real
from typing import Any

from steadyrt.commands.arguments import (
    Inputs,
    to_count,
    to_metric,
    to_path,
    to_paths,
    to_reference,
    to_request,
    to_seconds,
    to_share,
    to_tolerance,
)
from steadyrt.commands.lock.candidates import CandidateBuilder, Gate
from steadyrt.commands.lock.exclusive import exclusive
from steadyrt.commands.lock.fleet import lock_fleet
from steadyrt.commands.lock.pool import CandidatePool, next_turn
from steadyrt.commands.lock.progress import progress_file
from steadyrt.commands.lock.search import Search, Timing
from steadyrt.commands.lock.state import Asked, SearchState, earlier_lock, resumable
from steadyrt.commands.public import public
from steadyrt.errors import InputError, MismatchError
from steadyrt.fleet.discovery import open_fleet
from steadyrt.fleet.job_spec import JobSpec
from steadyrt.fleet.selection import to_spread
from steadyrt.formats.files import PathLike, check_destinations
from steadyrt.formats.record_file import save
from steadyrt.records.locking import LockSearch
from steadyrt.render.progress import progress_display
from steadyrt.runner import lifecycle
from steadyrt.runner.built_model import find_model
from steadyrt.runner.targets import detect_target
from steadyrt.search.accuracy import Limits
from steadyrt.search.grid import to_grid

DEFAULT_RUNS, DEFAULT_MARGIN, DEFAULT_MAX_TIME_S, DEFAULT_RUN_TIME_S = 6, 0.005, 300.0, 0.4


@public
def lock(
    model: PathLike,
    *,
    lock: PathLike,
    builds: int | None = None,
    grid: Mapping[str, Any] | Sequence[str] | None = None,
    reference: PathLike | bool = True,
    atol: float | None = None,
    rtol: float | None = None,
    ulp: int | None = None,
    min_cosine: float | None = None,
    metric: str | None = None,
    margin: float | str | None = None,
    max_time: float | None = None,
    runs: int | None = None,
    run_time: float | None = None,
    replace: bool = False,
    devices: str | Sequence[int] | None = None,
    scheduler: str | None = None,
    inputs: Inputs | None = None,
    timeout: float | None = None,
    output: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> LockSearch:
    """Finds the fastest accurate build, proves that it can be made again, and writes its lock.

    Every keyword, and each of `options`, is the flag of `steadyrt lock` with that name. If nothing
    can be locked, it raises `MismatchError`. Other errors are as in `bench`.
    """
    path, (record_path,) = to_path(lock), to_paths(output)
    spread = to_spread(devices, scheduler, options)
    request = to_request(model, options, inputs, timeout, False)
    limits = Limits(to_tolerance(atol, rtol, ulp), _to_cosine(min_cosine))
    gate = Gate(to_reference(reference), limits)
    if any(limits) and not gate.reference:
        raise InputError("A limit on the error would have no effect with --no-reference.")
    timing = Timing(
        to_seconds("max_time", max_time) or DEFAULT_MAX_TIME_S,
        to_seconds("run_time", run_time) or DEFAULT_RUN_TIME_S,
        to_count("runs", runs) or DEFAULT_RUNS,
    )
    share = DEFAULT_MARGIN if margin is None else to_share("margin", margin)
    asked = Asked(
        request, path, replace, to_count("builds", builds), to_grid(grid), gate, to_metric(metric)
    )
    destinations = [path, progress_file(path), record_path]
    others = [find_model(gate.reference).path] if isinstance(gate.reference, str) else []
    check_destinations(destinations, [*lifecycle.input_files(request), *others])
    earlier_lock(path)
    widest = asked.widest_options()

    with progress_display(progress) as status, exclusive(path, status):
        if spread:
            brief = JobSpec(request, reference=gate.reference)
            with open_fleet(spread, brief, status, destinations, widest) as fleet:
                record, error = lock_fleet(fleet, asked, share, timing)
        else:
            status("reading the model")
            here = detect_target(request._replace(options=widest))
            check_destinations(destinations, here.files)
            record, error = _search(SearchState(asked, here, share, timing), status), None
    if record_path:
        save(record, record_path)
    if not record.verified:
        error = error or MismatchError(f"{path} was not written.")
        error.record = record
        raise error
    return record


def _to_cosine(value: float | None) -> float | None:
    if value is not None and not (isinstance(value, Real) and 0 < value <= 1):
        raise InputError(f"--min-cosine cannot be {value!r}. Give a number such as 0.99, up to 1.")
    return None if value is None else float(value)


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
