"""`build --export`: a folder that production loads without steadyrt, and that can check itself."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from steadyrt.analysis.verification import compare_outputs
from steadyrt.backends.pinning import Exporting
from steadyrt.backends.protocol import PROBE_FILE, read_samples
from steadyrt.backends.registry import backend_class
from steadyrt.errors import InputError, MismatchError, RunError
from steadyrt.formats.files import library_path, path_text, writing
from steadyrt.processes import describe_exit
from steadyrt.records.build import Loop
from steadyrt.records.columns import Tensors
from steadyrt.records.finding import Finding
from steadyrt.records.lock import Entry, Expected
from steadyrt.records.locking import Export, Rebuild
from steadyrt.records.options import flags
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.jobs import Request
from steadyrt.runner.worker_context import WorkerContext, in_fresh_process
from steadyrt.stats.differences import digests

_KIND, _DESCRIPTION, _SCRIPT = "steadyrt-export", "export.json", "check.py"


def check_export(folder: Path, entry: Entry, source: str) -> None:
    """Refuse, before the build, a lock that cannot be exported or a folder with other files."""
    if not issubclass(backend_class(entry.target.backend), Exporting):
        raise InputError(
            f"--export cannot load and check a build of {entry.target}. For trtexec's engine, "
            "use --save-engine."
        )
    if entry.target.backend == "torch" and not entry.options.get("aot"):
        raise InputError(
            f"Only an AOTInductor package can be exported, and {source} is for another graph. "
            "Lock the model with --compile max-autotune --aot."
        )
    if entry.own_inputs and not entry.probe:
        raise InputError(
            f"{source} has outputs only for your own inputs, and an export must not contain those. "
            "steadyrt lock --update adds outputs for generated inputs, if the model takes them."
        )
    _check_folder(folder)


def _check_folder(folder: Path) -> None:
    if not folder.resolve().parent.is_dir():
        raise InputError(f"Cannot write {folder}: the folder that contains it does not exist.")
    if folder.exists() and (not folder.is_dir() or _files_in(folder) - _exported_files(folder)):
        raise InputError(f"{folder} contains other files than an export. Name a new folder.")


def _files_in(folder: Path) -> set[str]:
    return {p.relative_to(folder).as_posix() for p in folder.rglob("*") if not p.is_dir()}


def _exported_files(folder: Path) -> set[str]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        described = json.loads((folder / _DESCRIPTION).read_bytes())
        if described["kind"] == _KIND:
            return set(described["files"])
    return set()


def export(built: BuiltModel, record: Rebuild, folder: Path) -> None:
    """Write the folder and check it in a clean process. Only then replace an earlier export."""
    assert built.request.locked
    entry, target = built.request.locked.entry, folder.resolve()
    with writing(folder), tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as parent:
        (new := Path(parent) / "new").mkdir()
        job = partial(_write, new, built.result.files, entry, record.build.loop)
        in_fresh_process(built, "The export", job)
        if failure := _run_check(new, built.request):
            message = f"{folder} was not written, because it fails its own check. {failure}"
            record.verified = False
            record.findings.insert(0, Finding("lock-mismatch", "error", message, ""))
            raise MismatchError(message, record)
        # The check may have left caches of its own.
        for name in _files_in(new) - _exported_files(new):
            (new / name).unlink()
        _check_folder(folder)  # It may have changed during the build.
        if target.exists():
            target.rename(Path(parent) / "old")
        new.rename(target)
    record.export = Export(path_text(folder), sorted(_exported_files(target)))


def _write(
    folder: Path, model_files: list[Path], entry: Entry, loop: Loop, context: WorkerContext
) -> None:
    backend = Exporting.require(context.backend)
    probe, expected = _choose_probe(entry, context)
    runner = backend.load([probe], structs.replace(loop, streams=1))
    runner.query()
    outputs = runner.outputs()
    if compare_outputs(entry, [Expected(expected.inputs, dict(digests(outputs)))])[1]:
        raise RunError("The build's outputs changed between two processes, so none was exported.")
    exported = backend.export(folder, model_files, probe)
    (folder / "probe").mkdir()
    shutil.copyfile(Path(__file__).with_name("check_export.py"), folder / _SCRIPT)
    target, tensors = entry.target, _save_tensors(folder, "output", outputs)
    for tensor in tensors:
        if not expected.outputs.get(tensor["name"]):  # It changes from call to call.
            tensor["sha256"] = None
    described = {
        "kind": _KIND,
        "runtime": exported.runtime,
        "built_for": str(target),
        "settings": exported.settings,
        "inputs": _save_tensors(folder, "input", exported.inputs),
        "outputs": tensors,
        "files": sorted({*_files_in(folder), _DESCRIPTION}),
    }
    (folder / _DESCRIPTION).write_text(json.dumps(described, indent=2) + "\n")


def _choose_probe(entry: Entry, context: WorkerContext) -> tuple[Tensors, Expected]:
    """Return a sample without the user's values, and the outputs that the lock has for it."""
    generated = read_samples(context.backend.task, PROBE_FILE)
    query = entry.probe or entry.queries[0]
    for sample in (*generated, context.samples[0]):
        if digests(sample) == query.inputs and any(query.outputs.values()):
            return sample, query
    raise InputError(
        "The outputs of this build change from call to call, so an export could not check itself. "
        "steadyrt determinism finds out why."
    )


def _save_tensors(folder: Path, kind: str, tensors: Tensors) -> list[dict[str, Any]]:
    described = []
    for number, (name, values) in enumerate(tensors.items()):
        if values.dtype == object:
            raise InputError(f"An export's probe holds only numbers, and {name} does not.")
        file, data = f"probe/{kind}-{number}.bin", np.ascontiguousarray(values).tobytes()
        (folder / file).write_bytes(data)
        entry = {"name": name, "dtype": values.dtype.name, "shape": values.shape, "file": file}
        described.append(entry | {"sha256": hashlib.sha256(data).hexdigest()})
    return described


def _run_check(folder: Path, request: Request) -> str | None:
    """Run the export's own script, as a user would. Return why it failed."""
    options, limit_s = request.options, request.build_limit_s
    line = [options.python or sys.executable, str(folder / _SCRIPT)]
    line += ["--device", str(options.device or 0)]
    for flag in ("plugins", "dynamic_plugins"):
        line += [flags([flag]), *map(library_path, getattr(options, flag))]
    env = {"ORT_DISABLE_TELEMETRY": "1", **os.environ}
    try:
        done = subprocess.run(line, env=env, capture_output=True, errors="replace", timeout=limit_s)
    except subprocess.TimeoutExpired:
        return f"It gave no answer for {limit_s:.3g} s."
    last_line = done.stderr.strip().rpartition("\n")[2][:600]
    return (last_line or f"It {describe_exit(done.returncode)}.") if done.returncode else None
