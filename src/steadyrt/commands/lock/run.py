"""Runs `steadyrt lock`."""

from msgspec import structs

from steadyrt.commands.lock.api import LockConfig
from steadyrt.commands.lock.candidates import CUDNN_AUTOTUNES
from steadyrt.commands.lock.search import Search, progress_file
from steadyrt.commands.lock.starting_point import (
    likely_entries,
    with_backend_and_limits,
    with_options_of,
)
from steadyrt.errors import InputError, Interrupted, MismatchError, RunError
from steadyrt.fleet.discovery import open_fleet
from steadyrt.fleet.file_lock import file_lock
from steadyrt.fleet.job_spec import to_job_spec
from steadyrt.fleet.task_queue import Fleet, first_error
from steadyrt.formats.files import Destination
from steadyrt.formats.lock_file import check_lockable
from steadyrt.interface.context import Context
from steadyrt.interface.option_groups import NO_REFERENCE
from steadyrt.records.finding import Finding, about, by_severity
from steadyrt.records.locking import LockSearch
from steadyrt.records.options import Options
from steadyrt.runner import lifecycle
from steadyrt.search.grid import expand_grid


def run(config: LockConfig, context: Context) -> LockSearch:
    config = with_backend_and_limits(config, entries := likely_entries(config))
    request = lifecycle.unlocked_request(config.model, config)
    request = request._replace(tuning=config.tune)
    if not config.tune:
        config.refuse_unused(["tune_time"], "--tune was not given")
    if request.is_program:
        config = structs.replace(config, accuracy=NO_REFERENCE)
    path, reference = config.lock, config.accuracy.chosen_reference
    if (config.accuracy.tolerance or config.limits.given_values()) and not reference:
        raise InputError("A limit on the error would have no effect with --no-reference.")
    spec = to_job_spec(request, config, config.fleet, None, reference)
    spec = spec._replace(extra=(config.limits.score,) if config.limits.score else ())
    context.destinations[:0] = map(Destination, (path, progress_file(path)))
    context.check_destinations(spec.input_files())
    options = _widest_options(with_options_of(entries[0], config) if entries else config)
    waiting = f"waiting for another search that writes {path.name}"
    with (
        file_lock(path.with_name(f"{path.name}.busy"), lambda: context.status(waiting)),
        open_fleet(spec, context, options) as fleet,
    ):
        searches = _search_each_kind(config, fleet)
    if spec.selection:
        return _combine(searches, fleet)
    if not (record := searches[0].record).verified:
        raise MismatchError(f"{path} was not written.", record)
    return record


def _widest_options(config: LockConfig) -> Options:
    """Return the grid's set with the most options, since the backend must accept them all."""
    if config.options.cudnn_benchmark:
        raise InputError(f"This build cannot be locked: {CUDNN_AUTOTUNES}")
    tried = [one.options for one in expand_grid(config.options, config.grid, {})]
    for options in tried:
        check_lockable(options)
    return max(tried, key=lambda options: len(options.given()))


def _search_each_kind(config: LockConfig, fleet: Fleet) -> list[Search]:
    """Run the searches. Each writes its entry as soon as it is verified, even if another fails."""
    infos = [device.info for device in fleet.devices if device.info]
    if len({info.backend_info.build.weights_sha256 for info in infos}) > 1:
        raise InputError(
            f"{config.model} has different weights on some devices, but a lock is for one model. "
            "Load the same checkpoint everywhere."
        )
    kinds = {info.target: info for info in infos}
    searches = [Search(config, fleet, info) for info in kinds.values()]
    try:
        for search in searches:
            search.queue_tasks()
        fleet.run()
    except KeyboardInterrupt:
        raise Interrupted(_describe_progress(searches)) from None
    return searches


def _describe_progress(searches: list[Search]) -> str:
    saved = [search for search in searches if search.progress_path.exists()]
    if not saved:
        return ""
    text = f"The same command continues from {', '.join(str(s.progress_path) for s in saved)}."
    tunings = [one for search in saved if (one := search.record.tuning) and one.trials]
    if len(tunings) == 1:
        text += f" The best choices so far save an estimated {tunings[0].best_percent:.1f}%."
    if tunings:
        text += " To verify and lock them without more trials, add --tune-time 1."
    return text


def _combine(searches: list[Search], fleet: Fleet) -> LockSearch:
    """Return one record for all kinds of device. If a kind was not locked, raise it in an error."""
    errors = [first_error(search.devices) for search in searches]
    if errors[0] and all(errors) and not any(search.record.candidates for search in searches):
        raise errors[0]
    findings = list(fleet.findings)
    for search, error in zip(searches, errors, strict=True):
        own = search.record
        own.places = list(dict.fromkeys(device.place for device in search.used_devices))
        if not search.is_finished:
            message = str(error or "Every device of this kind was lost.")
            remedy = "The same command continues from what was finished." if own.candidates else ""
            own.findings.insert(0, Finding("run-failed", "error", message, remedy))
        findings += about(str(search.target), own.findings)
    first, *others = records = sorted((s.record for s in searches), key=lambda r: r.verified)
    locked = max((record.devices for record in records), key=len)
    record = structs.replace(first, other_kinds=others, devices=locked)
    record.findings = by_severity(findings)
    if missing := "; ".join(str(s.target) for s in searches if not s.record.verified):
        kind = MismatchError if all(search.is_finished for search in searches) else RunError
        raise kind(f"Nothing was locked for {missing}.", record)
    return record
