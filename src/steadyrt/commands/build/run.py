"""Runs `steadyrt build`."""

import os

from steadyrt.analysis.verification import compare_outputs
from steadyrt.backends.pinning import Pinning
from steadyrt.commands.build.api import BuildConfig
from steadyrt.commands.build.export import check_export, export
from steadyrt.errors import InputError, MismatchError
from steadyrt.formats.files import write_atomically
from steadyrt.interface.context import Context
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.lock import Expected
from steadyrt.records.locking import Rebuild
from steadyrt.runner import lifecycle
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.jobs import open_built
from steadyrt.runner.targets import check_cache_export, with_lock
from steadyrt.stats.differences import digests


def run(config: BuildConfig, context: Context) -> Rebuild:
    context.status("reading the lock")
    request = lifecycle.unlocked_request(config.model, config)
    request = with_lock(request, config.lock, same_inputs=True)
    assert request.locked
    entry, engine_path = request.locked.entry, config.save_engine
    if engine_path and not entry.target.library.startswith("TensorRT"):
        raise InputError(f"{entry.target} makes no engine to save to {engine_path}.")
    if config.load and request.options.python:
        raise InputError("A build of another Python cannot be loaded in this one. Pass load=False.")
    if config.save_timing_cache:
        if not entry.pins.timing_cache:
            raise InputError(f"The build for {entry.target} has no timing cache to save.")
        check_cache_export(request)
    if config.export:
        check_export(config.export, entry, request.locked.source)
    with lifecycle.build(request, context) as built:
        record = built.rebuild
        assert record
        if config.export:
            context.status("exporting")
            export(built, record, config.export)
        if config.load and not built.starts_program:
            _load(built, record)
        if engine_path:
            lifecycle.save_engine_file(built, engine_path)
    if config.save_timing_cache and entry.pins.timing_cache:
        write_atomically(config.save_timing_cache, entry.pins.timing_cache)
    record.findings = by_severity(dict.fromkeys([*record.findings, *record.build.findings]))
    return record


def _load(built: BuiltModel, record: Rebuild) -> None:
    """Load the build into this process, and check its output bits again."""
    assert built.request.locked
    result = built.result._replace(task=built.result.task._replace(for_application=True))
    variables = dict(os.environ)
    try:
        backend, samples = open_built(result)
        loaded = Pinning.require(backend).load_for_application(samples)
    finally:
        # A backend points its caches at the build's folder, which will be removed.
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables)
    pairs = zip(samples, loaded.outputs, strict=False)
    queries = [Expected(digests(sample), dict(digests(outputs))) for sample, outputs in pairs]
    if changed := compare_outputs(built.request.locked.entry, queries)[1]:
        record.verified, record.same_bits, record.changed_outputs = False, False, changed
        names = ", ".join(changed)
        message = f"These outputs match the lock in a fresh process, but not in this one: {names}."
        remedy = "Check the application's own settings, such as TF32, autocast or threads."
        record.findings.insert(0, Finding("lock-mismatch", "error", message, remedy))
        raise MismatchError(f"{message} {remedy}", record)
    record.__dict__[loaded.kind] = loaded.loaded
