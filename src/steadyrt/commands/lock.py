"""`steadyrt.lock`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from msgspec import structs

from steadyrt.analysis.lock.lock_rules import search_findings
from steadyrt.commands import conduct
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
from steadyrt.commands.grid import Grid, grid_flags, recipes, to_grid
from steadyrt.commands.lock_progress import keep_progress, resume, search_digest
from steadyrt.errors import InputError, Interrupted, MismatchError
from steadyrt.experiments.locking.candidates import TIMES_AT_LOAD, Field, Gate, Recipe
from steadyrt.experiments.locking.search import Search, Timing
from steadyrt.experiments.locking.targets import Here, is_for, look_round
from steadyrt.experiments.trial import Request, find_model
from steadyrt.formats.files import PathLike, check_destinations, path_text
from steadyrt.formats.lock_file import OF_THE_MACHINE, read_lock, write_lock
from steadyrt.formats.record_file import save
from steadyrt.records.lock import Entry, Lock
from steadyrt.records.locking import LockSearch
from steadyrt.records.options import spelled
from steadyrt.render.progress import progress_display
from steadyrt.telemetry.environment import describe_environment

DEFAULT_BUILDS, DEFAULT_BUILDS_IN_A_GRID, DEFAULT_RUNS = 8, 3, 6
DEFAULT_MARGIN, DEFAULT_MAX_TIME_S, DEFAULT_RUN_TIME_S = 0.005, 300.0, 0.4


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
    metric: str | None = None,
    margin: float | str | None = None,
    max_time: float | None = None,
    runs: int | None = None,
    run_time: float | None = None,
    replace: bool = False,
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
    request = to_request(model, options, inputs, timeout, False)
    gate = Gate(to_reference(reference), to_tolerance(atol, rtol, ulp))
    if gate.tolerance and not gate.reference:
        raise InputError("A tolerance would have no effect with --no-reference.")
    share = DEFAULT_MARGIN if margin is None else to_share("margin", margin)
    wanted, builds, asked = (
        to_metric(metric) or "latency",
        to_count("builds", builds),
        to_grid(grid),
    )
    timing = Timing(
        to_seconds("max_time", max_time) or DEFAULT_MAX_TIME_S,
        to_seconds("run_time", run_time) or DEFAULT_RUN_TIME_S,
        to_count("runs", runs) or DEFAULT_RUNS,
    )
    progress_path = path.with_name(f"{path.name}.search")
    destinations = [path, progress_path, record_path]
    others = [find_model(gate.reference).path] if isinstance(gate.reference, str) else []
    check_destinations(destinations, [*conduct.input_files(request), *others])
    earlier = _earlier(path)

    with progress_display(progress) as status, ExitStack() as stack:
        status("reading the model")
        here, tried = _plan(request, asked)
        check_destinations(destinations, here.files)
        if earlier and not is_for(earlier, here) and not replace:
            raise InputError(
                f"{path} is for another model, {earlier.model.name} as it was. Pass --replace to "
                "drop all that it holds, or name another file."
            )
        search = search_digest(request, here, tried, gate, wanted, timing.side_s)
        so_far, findings = resume(progress_path, search)
        keep = partial(keep_progress, so_far, progress_path)
        record = LockSearch(
            verified=False,
            model=here.model,
            lock=path_text(path),
            winner=None,
            metric=wanted,
            margin=share,
            candidates=so_far.candidates,
            rounds=so_far.rounds,
            resumed=len(so_far.candidates),
            build=here.outlook.build,
            options=tried[0].options,
            environment=describe_environment(),
            findings=[*findings, *here.outlook.build.findings],
        )
        field = Field(request, here, gate, so_far, stack, status)
        usual = DEFAULT_BUILDS if len(tried) == 1 else DEFAULT_BUILDS_IN_A_GRID
        try:
            field.fill(tried, builds, usual, keep)
            entry = Search(field, record, timing, keep, status).run()
        except KeyboardInterrupt:
            kept = f"The same command goes on from {progress_path}." if so_far.candidates else ""
            raise Interrupted(kept) from None

    if entry:
        entry.searched = _searched(request, asked, builds, gate, metric)
        record.devices = _write(path, here, entry)
    progress_path.unlink(missing_ok=True)
    record.reference = so_far.reference
    unheld = sum(c.state == "rejected" and c.number in so_far.entries for c in so_far.candidates)
    record.findings = search_findings(record, so_far.unjudged, unheld)
    if record_path:
        save(record, record_path)
    if not entry:
        raise MismatchError(f"{path} was not written.", record)
    return record


def _earlier(path: Path) -> Lock | None:
    """An empty file, as `mktemp` makes one, holds nothing to lose."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file, so it cannot hold a lock.")
    return read_lock(path) if path.exists() and path.stat().st_size else None


def _plan(request: Request, grid: Grid) -> tuple[Here, list[Recipe]]:
    if request.options.cudnn_benchmark:
        raise InputError(f"This build cannot be pinned: {TIMES_AT_LOAD}")
    # The backend has to take every option of the grid.
    widest = max(
        (one.options for one in recipes(request.options, grid, {})), key=lambda o: len(o.given())
    )
    here = look_round(request._replace(options=widest))
    if here.outlook.refusal:
        raise InputError(here.outlook.refusal)
    given = request.options.given()
    grid = grid or {name: values for name, values in here.outlook.grid.items() if name not in given}
    base = structs.replace(request.options, backend=here.target.backend)
    return here, recipes(base, grid, here.outlook.settled)


def _searched(
    request: Request, grid: Grid, builds: int | None, gate: Gate, metric: str | None
) -> list[str]:
    """Without any path, which would be of this machine."""
    given = request.options.given_values(but=OF_THE_MACHINE)
    limits = structs.asdict(gate.tolerance) if gate.tolerance else {}
    own = {"builds": builds, "metric": metric, "no_reference": not gate.reference} | limits
    return [*spelled(given | {n: v for n, v in own.items() if v}), *grid_flags(grid)]


def _write(path: Path, here: Here, entry: Entry) -> list[str]:
    """Another machine may have added its device meanwhile."""
    found = _earlier(path)
    if not found or not is_for(found, here):
        model = structs.replace(here.model, name=PurePath(here.model.name).name)
        found = Lock(model=model, weights_sha256=here.outlook.build.weights_sha256, entries=[])
    found.entries = [*(one for one in found.entries if one.target != entry.target), entry]
    write_lock(found, path)
    return [str(one.target) for one in found.entries]
