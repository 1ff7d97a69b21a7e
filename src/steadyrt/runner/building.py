"""Makes one build, and verifies it if it comes from a lock."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from time import perf_counter

from steadyrt.analysis.verification import LockedEntry, mismatch_message, verify
from steadyrt.errors import InputError, MismatchError, RunError
from steadyrt.records.locking import Rebuild
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.built_program import BuiltProgram
from steadyrt.runner.jobs import Request, build_job, make_build
from steadyrt.runner.supervisor import Watch, run_job, work_folder
from steadyrt.telemetry.sensors import open_sensor

_ONLY_BUILD = "The build"


@contextmanager
def build_model(
    request: Request, status: Callable[[str], None], what: str = _ONLY_BUILD
) -> Iterator[BuiltModel]:
    """Build the model in a worker. The build's files exist until the block ends."""
    start, steps = (
        perf_counter(),
        ["starting the program" if request.is_program else "reading the model"],
    )
    status(steps[0])
    with work_folder() as folder:
        if request.is_program:  # No runtime is imported, so no worker is needed.
            result = make_build(request, folder, steps.append)
        else:
            watch = Watch(request.build_limit_s, steps.append, lambda: status(steps[-1]))
            job = partial(build_job, request, folder)
            result = run_job(job, what, watch, python=request.options.python)
        device = result.build.device
        sensor = open_sensor(device) if device and request.telemetry else None
        kind = BuiltProgram if result.starts_program else BuiltModel
        with closing(kind(request, result, sensor, perf_counter() - start)) as built:
            try:
                built.finish()
            except (InputError, RunError) as error:
                if what != _ONLY_BUILD:
                    error.args = (f"{what} failed. {error}",)
                raise
            if request.locked:
                built.rebuild = _verify_lock(request.locked, built)
            yield built


def _verify_lock(locked: LockedEntry, built: BuiltModel) -> Rebuild:
    snapshot, options, environment = built.result.snapshot, built.request.options, built.environment
    assert snapshot
    _, misses, timed = snapshot.pinned
    queries = [*snapshot.queries, *snapshot.in_range, *filter(None, [snapshot.probe])]
    record = verify(locked, built.model, built.build, options, environment, queries, misses, timed)
    if not record.verified:
        raise MismatchError(mismatch_message(record), record)
    built.build.findings += record.findings
    built.build.lock = locked.source
    return record
