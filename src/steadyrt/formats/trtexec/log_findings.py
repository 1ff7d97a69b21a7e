"""What went wrong in a run of trtexec that went on all the same."""

import re
from collections.abc import Iterable

from msgspec import structs

from steadyrt.formats.numbers import NUMBER
from steadyrt.formats.trtexec.errors import CacheRejection
from steadyrt.formats.trtexec.lines import Line
from steadyrt.formats.trtexec.memory_pools import misreading, trtexec_mib
from steadyrt.records.file_run import FileRun, Setup
from steadyrt.records.finding import Finding

LOG_FINDINGS = frozenset(
    ("errors-in-log", "timing-cache-rejected", "timing-cache-missing", "memory-pool-misread")
)
"""Every command that reads a log shows these."""
_SHOWN_ERRORS = 3
_NAMED_LOGS = 8
_NO_CACHE_FILE = re.compile(r"Could not read (?:timing )?cache from")
_POOL = re.compile(rf"(\w{{1,30}}): ({NUMBER}) MiB")


def log_findings(
    run: FileRun, lines: list[Line], rejection: CacheRejection | None
) -> list[Finding]:
    found = [
        _cache_rejected(rejection) if rejection else _cache_not_read(run.setup, lines),
        _errors_in_log(run, rejection),
        *_pools_misread(run.setup, lines),
    ]
    return [finding for finding in found if finding]


def merge_repeats(findings: Iterable[Finding]) -> list[Finding]:
    """What several logs say alike is said once, with the names of those logs."""
    sources: dict[Finding, list[str]] = {}
    for finding in dict.fromkeys(findings):
        if finding.id in LOG_FINDINGS and finding.source:
            sources.setdefault(structs.replace(finding, source=None), []).append(finding.source)
        else:
            sources[finding] = []
    return [
        structs.replace(finding, source=_listed(names)) if names else finding
        for finding, names in sources.items()
    ]


def _listed(names: list[str]) -> str:
    text = ", ".join(names[:_NAMED_LOGS])
    return f"{text} and {len(names) - _NAMED_LOGS} more" if len(names) > _NAMED_LOGS else text


def _cache_rejected(rejection: CacheRejection) -> Finding:
    quoted = ", then ".join(f'"{text}"' for text in rejection.messages[:_SHOWN_ERRORS])
    return Finding(
        id="timing-cache-rejected",
        severity="warning",
        message="TensorRT rejected the timing cache, so the cache did not decide this build's "
        f"tactics. The log says: {quoted}.",
        remedy="A cache fits only the TensorRT build and the kind of GPU that wrote it. TensorRT "
        "8.5 also rejects it if cuBLAS or cuDNN is missing or of another version. steadyrt lock "
        "repeats a build's tactics and verifies them.",
    )


def _cache_not_read(setup: Setup, lines: list[Line]) -> Finding | None:
    flags = setup.flags.keys()
    if {"timingCacheFile", "noBuilderCache"} <= flags and "loadEngine" not in flags:
        message = "The timing cache was not used, because --noBuilderCache turns it off."
        return Finding("timing-cache-rejected", "warning", message, "Drop one of the two flags.")
    if not any(_NO_CACHE_FILE.match(line.text) for line in lines):
        return None
    return Finding(
        id="timing-cache-missing",
        severity="info",
        message="The timing cache file was not found, so the build timed its tactics anew.",
        remedy="That is normal for a first build. For a rebuild, check the file's path.",
    )


def _errors_in_log(run: FileRun, rejection: CacheRejection | None) -> Finding | None:
    """A run that failed has a finding of its own."""
    errors = [text for text in run.errors if not (rejection and text in rejection.messages)]
    if not errors or run.error or run.status == "failed":
        return None
    outcome = "trtexec said PASSED" if run.status else "The run went on"
    count = "an error" if len(errors) == 1 else f"{len(errors):,} different errors"
    quoted = ", ".join(f'"{text}"' for text in errors[:_SHOWN_ERRORS])
    remedy = "Read the log around each error, to see what was skipped or lost."
    if len(errors) > _SHOWN_ERRORS:
        count += f". The first {_SHOWN_ERRORS}"
        remedy += " steadyrt explain --json lists them all."
    message = f"{outcome}, but the log holds {count}: {quoted}."
    return Finding("errors-in-log", "warning", message, remedy)


def _pools_misread(setup: Setup, lines: list[Line]) -> list[Finding]:
    pools = setup.flags.get("memPoolSize")
    # steadyrt trtexec reads a size as it is meant.
    if not pools or "loadEngine" in setup.flags or (setup.command or "").startswith("steadyrt "):
        return []
    stated = next((line.text for line in lines if line.text.startswith("Memory Pools:")), "")
    printed_mib = {pool: float(mib) for pool, mib in _POOL.findall(stated)}
    findings = []
    for pool, _, size in (entry.partition(":") for entry in pools.split(",")):
        by_version = trtexec_mib(size, setup.library or "", setup.version or "")
        if misread := misreading(pool, size, printed_mib.get(pool, by_version)):
            message = f"This trtexec {misread[0]}. The limit decides which tactics are tried."
            findings.append(Finding("memory-pool-misread", "warning", message, misread[1]))
    return findings
