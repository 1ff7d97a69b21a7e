"""The builds that `--tune` adds to the last measurement: the tuned one, and eager PyTorch."""

from collections.abc import Callable
from contextlib import suppress

from msgspec import structs

from steadyrt.commands.lock.tuner import Tuner
from steadyrt.errors import MismatchError, RunError
from steadyrt.fleet.job_context import JobContext
from steadyrt.records.lock import Entry
from steadyrt.runner.building import build_model
from steadyrt.runner.built_model import BuiltModel
from steadyrt.search.grid import OptionSet


def tuned_build(
    tuner: Tuner, entries: dict[int, Entry], rebuild: Callable[[int], BuiltModel]
) -> BuiltModel | None:
    """Make the trials. Return the verified rebuild of a tuned candidate, if they find one."""
    record, tuning = tuner.record, tuner.tuning
    try:
        finalists = tuner.run()
    except RunError as error:
        tuning.failure, finalists = str(error), []
    tuning.pins = None
    option_set = OptionSet(tuner.start.request.options, record.candidates[tuning.start - 1].flags)
    for pins, changes in finalists:
        own = len(record.candidates) + 1
        candidate, entry, *_ = tuner.builder.build(
            option_set, own, ", the tuned one", tuner.job, pins, graph_timing=True
        )
        candidate.number, candidate.is_tuned = own, True
        record.candidates.append(candidate)
        if entry:
            candidate.state, entries[own] = "tuned", entry
            with suppress(MismatchError):
                rebuilt = rebuild(own)
                # A kernel that has become part of another one no longer has its choice.
                made = entry.pins.choices.keys()
                tuning.changes = [one for one in changes if tuning.sites[one.site].keys & made]
                tuning.candidate = own
                return rebuilt
    return None


def eager_build(compiled: BuiltModel, job: JobContext) -> BuiltModel | None:
    """Return the model without --compile, if it was built with that."""
    if not (options := compiled.request.options).compile:
        return None
    request = job.request._replace(options=structs.replace(options, compile=None, aot=False))
    building = build_model(request, lambda _: job.status("loading eager PyTorch"))
    with suppress(RunError):  # It may need more memory than the compiled model.
        return job.stack.enter_context(building)
    return None
