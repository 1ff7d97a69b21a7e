"""A search's progress on disk, from which an interrupted one goes on."""

import hashlib
from contextlib import suppress
from pathlib import Path

import msgspec

from steadyrt.errors import InputError
from steadyrt.formats.files import sha256
from steadyrt.formats.input_sources import source_files
from steadyrt.formats.record_file import decode_versioned, write_json
from steadyrt.formats.text_file import read_text
from steadyrt.records.finding import Finding
from steadyrt.records.lock import Target
from steadyrt.records.locking import Progress
from steadyrt.runner.built_model import Request
from steadyrt.runner.targets import TargetInfo, plugin_digests
from steadyrt.stats.differences import digest

_PROGRESS_MIB = 1024


def progress_file(lock: Path, target: Target | None = None) -> Path:
    """A fleet has one for each kind of device."""
    kind = f".{hashlib.sha256(str(target).encode()).hexdigest()[:8]}" if target else ""
    return lock.with_name(f"{lock.name}{kind}.search")


def search_digest(request: Request, here: TargetInfo, *asked: object) -> str:
    """Of everything that a search's candidates and times depend on."""
    arrays = [digest(s.values) for s in request.sources if not isinstance(s.values, Path | list)]
    files = list(map(sha256, source_files(request.sources)))
    model = here.model.sha256, here.model.external_data_sha256, here.outlook.build.weights_sha256
    parts = model, here.target, arrays, files, plugin_digests(request.options), asked
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()


def resume(path: Path, search: str) -> tuple[Progress, list[Finding]]:
    if not path.exists():
        return Progress(search=search), []
    file = read_text(path, _PROGRESS_MIB)
    if '"lock-progress"' not in file.head[:100]:
        raise InputError(f"{path} is in the way: a search keeps its progress under that name.")
    with suppress(InputError):
        found: Progress = decode_versioned(file, Progress, "search")
        if found.search == search and found.is_whole:
            return found, []
    message = f"{path} was damaged or of another search, so this one started afresh."
    return Progress(search=search), [Finding("search-restarted", "info", message, "")]


def keep_progress(progress: Progress, path: Path) -> None:
    write_json(msgspec.json.encode(progress), path)
