"""The errors in trtexec's log, the cause of a failure, and the findings on them."""

import re
from collections.abc import Iterable
from itertools import takewhile

from msgspec import structs

from steadyrt.formats.builds.cache_messages import cache_rejections
from steadyrt.formats.numbers import NUMBER
from steadyrt.formats.trtexec.flags import misreading, to_trtexec_flags, trtexec_mib
from steadyrt.formats.trtexec.lines import Line
from steadyrt.records.file_run import FileRun, Setup
from steadyrt.records.finding import Finding, first_names

# trtexec follows every error with some of these.
_CONSEQUENCES = re.compile(
    r"Failed to (parse onnx file|create engine)|Parsing model failed|Engine set up failed|"
    r"Engine creation failed|Engine could not be created|Building engine failed|"
    r"Inference set up failed|Error occurred during inference|Network creation failed|"
    r"Engine deserialization failed|Assertion engine != nullptr failed|"
    r"--- (Begin|End) node ---|While parsing node number"
)
_NODE = re.compile(r"While parsing node number .{0,300}\]")
_CRASH = re.compile(
    r"Segmentation fault|^Killed$|\d Killed |Aborted \(core|Bus error|^what\(\):|^Cuda failure|"
    r"error while loading shared libraries|^Error: |^ERROR: "
)
_LOCATION = re.compile(r"^(\S{1,200}:\d{1,6}: )?(ERROR: \S{1,200}:\d{1,6} In function \w+:\s*)?")
# The library and trtexec each put the error's code before the same message.
_CODE = re.compile(r"^(?:Error\[[0-9]{1,2}\]|[0-9]{1,2}): ")
_BUILT = re.compile(r"Engine built in |Engine generation completed|Engine Layer Information:")
_CONTINUED_LINES = 3
_MAX_LENGTH = 600
LOG_FINDINGS = frozenset(
    ("errors-in-log", "timing-cache-rejected", "timing-cache-missing", "memory-pool-misread")
)
"""Every command that reads a log shows these."""
_SHOWN_ERRORS = 3
_NO_CACHE_FILE = re.compile(r"Could not read (?:timing )?cache from")
_POOL = re.compile(rf"(\w{{1,30}}): ({NUMBER}) MiB")


def read_errors(run: FileRun, lines: list[Line], *, measured: bool) -> list[Finding]:
    """Set the run's errors, last step and cause of failure, and return the findings on its log."""
    errors = (_message(lines, index) for index, line in enumerate(lines) if _is_error(line))
    steps = (line.text for line in reversed(lines) if line.level in ("I", "W") and line.text)
    run.errors, run.last_step = list(dict.fromkeys(errors)), next(steps, "")[:200] or None
    rejections = _find_rejections(lines)
    if run.status == "failed" or not (run.status or measured):
        run.error = _cause_of_failure(lines, rejections, has_failed=run.status == "failed")
    messages = list(dict.fromkeys(_message(lines, index) for index in sorted(rejections)))
    cache = _cache_rejected(messages) if messages else _cache_not_read(run.setup, lines)
    findings = cache, _errors_in_log(run, messages), *_pools_misread(run.setup, lines)
    return list(filter(None, findings))


def _find_rejections(lines: list[Line]) -> set[int]:
    """Return the lines that reject a timing cache, and the error before each, which is why."""
    about_caches = (line.text for line in lines if "ache" in line.text and line.text[0] != "&")
    rejections = set(cache_rejections(about_caches))
    found = {index for index, line in enumerate(lines) if line.text in rejections}
    return found | {index - 1 for index in found if index and _is_cache_error(lines[index - 1])}


def _cause_of_failure(lines: list[Line], survived: set[int], *, has_failed: bool) -> str | None:
    """Return the error that ended the run. An error that the build survived is not the cause."""
    built = max((index for index, line in enumerate(lines) if _BUILT.match(line.text)), default=-1)
    rest = [line for index, line in enumerate(lines) if index > built and index not in survived]
    cause = _first_error(rest)
    if has_failed and (cause is None or _CONSEQUENCES.search(cause)):
        return _first_error(lines[built + 1 :]) or _first_error(lines)
    return cause


def _is_error(line: Line) -> bool:
    return line.level in ("E", "F") and bool(line.text)


def _is_cache_error(line: Line) -> bool:
    return _is_error(line) and bool(re.search("Cache|Serialization", line.text))


def _message(lines: list[Line], index: int, prefix: re.Pattern[str] = _CODE) -> str:
    """Return a line without its prefix. If it ends in a colon, add the lines that continue it."""
    text = lines[index].text
    following = lines[index + 1 : index + 1 + _CONTINUED_LINES] if text.endswith(":") else []
    rest = takewhile(lambda line: not (line.level or line.text.startswith("&&&&")), following)
    return " ".join([prefix.sub("", text), *(line.text for line in rest)]).strip()[:_MAX_LENGTH]


def _first_error(lines: list[Line]) -> str | None:
    node = fallback = None
    for index, line in enumerate(lines):
        if line.level is None and _CRASH.search(line.text[:300]):
            return line.text[:_MAX_LENGTH]
        # The builder reports a tactic that failed as an error, and goes on without it.
        nearby = lines[index : index + 1 + _CONTINUED_LINES]
        if not _is_error(line) or "Skipping tactic" in " ".join(other.text for other in nearby):
            continue
        if not _CONSEQUENCES.search(line.text):
            text = _message(lines, index, _LOCATION)
            return (f"{node}: {text}" if node else text)[:_MAX_LENGTH]
        if found := _NODE.search(line.text):
            node = found[0]
        elif "---" not in line.text:
            fallback = fallback or line.text[:_MAX_LENGTH]
    return node or fallback


def merge_repeats(findings: Iterable[Finding]) -> list[Finding]:
    """Merge a finding that several logs share into one that names those logs."""
    sources: dict[Finding, list[str]] = {}
    for finding in dict.fromkeys(findings):
        if finding.id in LOG_FINDINGS and finding.source:
            sources.setdefault(structs.replace(finding, source=None), []).append(finding.source)
        else:
            sources[finding] = []
    return [
        structs.replace(finding, source=first_names(names)) if names else finding
        for finding, names in sources.items()
    ]


def _cache_rejected(messages: list[str]) -> Finding:
    quoted = ", then ".join(f'"{text}"' for text in messages[:_SHOWN_ERRORS])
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
        return Finding("timing-cache-rejected", "warning", message, "Remove one of the flags.")
    if not any(_NO_CACHE_FILE.match(line.text) for line in lines):
        return None
    return Finding(
        id="timing-cache-missing",
        severity="info",
        message="The timing cache file was not found, so the build timed its tactics again.",
        remedy="That is normal for a first build. For a rebuild, check the file's path.",
    )


def _errors_in_log(run: FileRun, rejections: list[str]) -> Finding | None:
    """Warn of errors in a run that did not fail. A failed run has its own finding."""
    errors = [text for text in run.errors if text not in rejections]
    if not errors or run.error or run.status == "failed":
        return None
    outcome = "trtexec said PASSED" if run.status else "The run continued"
    count = "an error" if len(errors) == 1 else f"{len(errors):,} different errors"
    quoted = ", ".join(f'"{text}"' for text in errors[:_SHOWN_ERRORS])
    remedy = "Read the log around each error, to see what was skipped or lost."
    if len(errors) > _SHOWN_ERRORS:
        count += f". The first {_SHOWN_ERRORS}"
        remedy += " steadyrt explain --json lists them all."
    message = f"{outcome}, but the log contains {count}: {quoted}."
    return Finding("errors-in-log", "warning", message, remedy)


def _pools_misread(setup: Setup, lines: list[Line]) -> list[Finding]:
    pools = setup.flags.get("memPoolSize")
    # steadyrt trtexec reads the suffix of a size correctly.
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


def with_trtexec_flags(finding: Finding) -> Finding:
    """Return the finding with trtexec's flags in place of those of `steadyrt bench`."""
    message, remedy = map(to_trtexec_flags, (finding.message, finding.remedy))
    return structs.replace(finding, message=message, remedy=remedy)
