"""Finds the saved progress of an interrupted search, so that it can continue."""

import hashlib
from contextlib import suppress
from pathlib import Path

import msgspec

from steadyrt.commands.lock.api import LockConfig
from steadyrt.errors import InputError
from steadyrt.formats.files import sha256
from steadyrt.formats.input_sources import source_files
from steadyrt.formats.record_file import decode_versioned
from steadyrt.formats.text_file import read_text
from steadyrt.records.finding import Finding
from steadyrt.records.lock import Target
from steadyrt.records.locking import Progress
from steadyrt.runner.targets import TargetInfo, plugin_digests
from steadyrt.stats.differences import digest

_PROGRESS_MIB = 1024


def progress_file(lock: Path, target: Target | None = None) -> Path:
    """Return the path of the saved progress. A fleet has one for each kind of device."""
    kind = f".{hashlib.sha256(str(target).encode()).hexdigest()[:8]}" if target else ""
    return lock.with_name(f"{lock.name}{kind}.search")


def search_digest(config: LockConfig, info: TargetInfo, *settings: object) -> str:
    """Return a hash of everything that a search's candidates and times depend on."""
    arrays = [digest(s.values) for s in config.inputs if not isinstance(s.values, Path | list)]
    files = list(map(sha256, source_files(config.inputs)))
    model = (
        info.model.sha256,
        info.model.external_data_sha256,
        info.backend_info.build.weights_sha256,
    )
    parts = model, info.target, arrays, files, plugin_digests(config.options), settings
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()


def resume(path: Path, search: str) -> tuple[Progress, list[Finding]]:
    if not path.exists():
        return Progress(search=search), []
    file = read_text(path, _PROGRESS_MIB)
    if '"lock-progress"' not in file.head[:100]:
        raise InputError(f"Move {path} away: a search saves its progress under that name.")
    with suppress(InputError):
        found: Progress = decode_versioned(file, Progress, "search")
        if found.search == search and found.is_whole:
            return found, []
    message = f"{path} was damaged or from another search, so this search started again."
    return Progress(search=search), [Finding("search-restarted", "info", message, "")]
