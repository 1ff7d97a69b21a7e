"""`steadyrt.build`."""

import os
from collections.abc import Sequence
from typing import cast

from steadyrt.analysis.verification import compare_outputs
from steadyrt.backends.pinning import Pinning
from steadyrt.commands.arguments import Inputs, to_path, to_paths, to_request
from steadyrt.commands.public import public
from steadyrt.errors import InputError, MismatchError
from steadyrt.formats.files import PathLike, write_atomically
from steadyrt.formats.record_file import save
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.lock import Expected
from steadyrt.records.locking import Rebuild
from steadyrt.render.progress import progress_display
from steadyrt.runner import lifecycle
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.jobs import open_built
from steadyrt.runner.targets import check_cache_export, with_lock
from steadyrt.stats.differences import digests


@public
def build(
    model: PathLike,
    *,
    lock: PathLike,
    load: bool = True,
    save_engine: PathLike | None = None,
    save_timing_cache: PathLike | None = None,
    backend: str | None = None,
    provider: str | None = None,
    device: int | None = None,
    plugins: Sequence[PathLike] | None = None,
    dynamic_plugins: Sequence[PathLike] | None = None,
    inputs: Inputs | None = None,
    timeout: float | None = None,
    output: PathLike | None = None,
    progress: bool = False,
) -> Rebuild:
    """Makes the locked build again, and verifies its tactics and the bits of its outputs.

    With `load`, the result's `engine`, `session` or `module` is that build, ready in this process.
    The other keywords are the flags of `steadyrt build`. A rebuild that is not the locked one
    raises `MismatchError`. Other errors are as in `bench`.
    """
    options = {"backend": backend, "provider": provider, "device": device, "plugins": plugins}
    request = to_request(
        model, options | {"dynamic_plugins": dynamic_plugins}, inputs, timeout, False
    )
    destinations = engine_path, cache_path, path = to_paths(save_engine, save_timing_cache, output)
    with progress_display(progress) as status:
        status("reading the lock")
        request = with_lock(request, to_path(lock), same_inputs=True)
        assert request.locked
        entry = request.locked.entry
        if engine_path and not entry.target.backend.startswith("tensorrt"):
            raise InputError(f"{entry.target.library} makes no engine to save to {engine_path}.")
        if cache_path:
            if not entry.pins.timing_cache:
                raise InputError(f"The build for {entry.target} has no timing cache to save.")
            check_cache_export(request)
        try:
            with lifecycle.build(request, destinations, status) as built:
                record = built.rebuild
                assert record
                if load:
                    _load(built, record)
                if engine_path:
                    lifecycle.save_engine_file(built, engine_path)
        except MismatchError as error:
            if path and error.record:
                save(error.record, path)
            raise
    if cache_path and entry.pins.timing_cache:
        write_atomically(cache_path, entry.pins.timing_cache)
    record.findings = by_severity(dict.fromkeys([*record.findings, *record.build.findings]))
    if path:
        save(record, path)
    return record


def _load(built: BuiltModel, record: Rebuild) -> None:
    assert built.request.locked
    result = built.result._replace(task=built.result.task._replace(for_application=True))
    variables = dict(os.environ)
    try:
        backend, samples = open_built(result)
        handed = cast(Pinning, backend).hand_over(samples)
    finally:
        # A backend points its caches at the build's folder, which is about to go.
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables)
    pairs = zip(samples, handed.outputs, strict=False)
    queries = [Expected(digests(sample), dict(digests(outputs))) for sample, outputs in pairs]
    if changed := compare_outputs(built.request.locked.entry, queries)[1]:
        record.verified, record.same_bits, record.changed_outputs = False, False, changed
        message = (
            f"A clean process gave the locked bits, and this one does not: {', '.join(changed)}."
        )
        remedy = "Look for settings of the application's own, such as TF32, autocast or threads."
        record.findings.insert(0, Finding("lock-mismatch", "error", message, remedy))
        raise MismatchError(f"{message} {remedy}", record)
    record.__dict__[handed.kind] = handed.loaded
