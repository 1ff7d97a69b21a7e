"""Reads trtexec's log, from TensorRT 5 on. It may contain several runs, or part of one."""

import hashlib
import re
from itertools import islice

from msgspec import structs

from steadyrt.formats import damage
from steadyrt.formats.builds.builder_log import HEADING, read_built_layers
from steadyrt.formats.numbers import NUMBER
from steadyrt.formats.saved_logs import restore
from steadyrt.formats.sources import MAX_RUNS, check_run_count, run_names
from steadyrt.formats.text_file import TextFile
from steadyrt.formats.trtexec.lines import BANNER, Line, split_runs
from steadyrt.formats.trtexec.log_findings import read_errors
from steadyrt.formats.trtexec.profile import read_profile_table
from steadyrt.formats.trtexec.setup import read_setup
from steadyrt.formats.trtexec.summary import find_cut_line, read_averages, read_summary
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import Figures, FileRun
from steadyrt.records.finding import Finding, about
from steadyrt.records.size import Size

MARKS = (
    *("&&&& RUNNING", "&&&& PASSED", "&&&& FAILED", "=== Model Options", "=== Profile ("),
    *("=== Performance summary", "Latency: min = ", "Compute Time: min = ", "Average over "),
    *(" runs - GPU latency", "ms (end to end ", "Timing trace ", "Engine Layer Information"),
    *("[E] [TRT] ", "[TRT] [E] ", "] [E] Error["),
)
_FIRST = r"&&&& |Average over |\[\d\d/\d\d/\d{4}-"
_START = r"\[[IWEVF]\]|&&&& |RAM \d|^Layer\("
_START_WITHOUT_LEVEL = rf"{_START}|^[\w -]+:|^Average "
_END_OF_INFERENCE = re.compile(r"Warmup completed|Timing trace|The e2e network|=== P(erf|rofile)")
_COST = re.compile(
    "(Engine built in|Created engine with size|Loaded engine size|Total Activation Memory|"
    rf"Created execution context with device memory size):? ({NUMBER})"
)
_MAX_COST = 2**40


def read_log(file: TextFile) -> Explanation:
    file = restore(file, _FIRST, _START if "[I]" in file.head else _START_WITHOUT_LEVEL)
    segments = list(islice(split_runs(file.lines), 2 * MAX_RUNS + 2))
    # The lines between two runs are a segment too.
    check_run_count(file.name, len(segments) // 2)
    parts = [part for part in map(_read_segment, segments) if not part.is_empty]
    found = Explanation()
    has_builds = any(part.builds for part in parts)
    digest = hashlib.sha256(file.text.encode()).hexdigest() if has_builds else ""
    for source, part in zip(run_names(file.name, len(parts)), parts, strict=True):
        for profile in part.profiles:
            profile.source = source
        for build in part.builds:
            # No other build has exactly these tactic times, so the log identifies the build.
            timed = any(layer.candidates_ms for layer in build.layers)
            build.source = source
            build.identity = digest + source.removeprefix(file.name) if timed else None
        for run in part.runs:
            run.source = source
        part.findings = about(source, part.findings)
        if _is_incomplete(part) or (file.cut_short and part is parts[-1]):
            part.findings = [finding for finding in part.findings if finding.id != "truncated"]
            step = part.runs[0].last_step if part.runs else None
            read_part = f"up to `{step}`" if step else "the lines that remain"
            part.findings.append(damage.truncated(source, read_part))
        found.include(part)
    return found


def _is_incomplete(part: Explanation) -> bool:
    unfinished = any(run.setup.command and not run.status for run in part.runs)
    complete = [item.complete for item in part.profiles] + [item.complete for item in part.builds]
    return unfinished or not all(complete)


def _read_segment(lines: list[Line]) -> Explanation:
    printed = [line for line in lines if not line.from_library and line.level != "V"]
    texts = [line.text for line in printed]
    banners = list(filter(None, map(BANNER.match, texts)))
    command = next((banner[3] for banner in banners if banner[3]), None)
    version = next((banner[2] for banner in banners if banner[2]), None)
    starts = (line.time for line in printed if line.text == "Starting inference")
    ends = (line.time for line in printed if _END_OF_INFERENCE.match(line.text))
    figures = read_summary(texts)
    run = FileRun(
        source="",
        formats=["log"],
        setup=read_setup(texts, command, version),
        averages=read_averages(texts),
        inference_started=next(starts, None),
        inference_ended=next(ends, None),
        **structs.asdict(figures),
    )
    if banners and banners[-1][1] != "RUNNING":
        run.status = "passed" if banners[-1][1] == "PASSED" else "failed"
    measured = figures != Figures() or run.averages is not None
    all_texts = [line.text for line in lines]
    _read_costs(all_texts, run)

    part = Explanation(findings=read_errors(run, lines, measured=measured))
    if cut := find_cut_line(texts):
        part.findings.append(damage.cut_lines("", cut))
    has_errors = run.error or run.errors or "timing-cache-rejected" in (f.id for f in part.findings)
    if banners or measured or has_errors or "=== Model Options ===" in texts:
        part.runs.append(run)
    if profile := read_profile_table(texts):
        part.profiles.append(profile)
    if build := read_built_layers(all_texts):
        build.version, build.device = run.setup.version, run.setup.device
        build.engine_bytes, build.engine_size = run.engine_bytes, run.engine_size
        part.builds.append(build)
        # trtexec builds once, after any engine for INT8 calibration. A script may build many.
        if not banners and (count := sum(line.text == HEADING for line in lines)) > 1:
            message = f"The log describes {count} engines. Only the last was read."
            remedy = "Save each build's log to a file of its own."
            part.findings.append(Finding("several-builds", "warning", message, remedy))
    return part


def _read_costs(texts: list[str], run: FileRun) -> None:
    """Set the run's build time, engine size and working memory."""
    matches = filter(None, map(_COST.match, texts))
    figures = {found[1]: float(found[2]) for found in matches if float(found[2]) < _MAX_COST}
    run.build_s = figures.get("Engine built in") or None

    if created := figures.get("Created engine with size"):
        run.engine_size = Size.from_six_digits(created)
    elif (loaded := figures.get("Loaded engine size")) is not None:
        run.engine_size = Size.from_whole_mib(int(loaded))

    if context := figures.get("Created execution context with device memory size"):
        run.memory_size = Size.from_six_digits(context)
    elif activations := figures.get("Total Activation Memory"):
        run.memory_size = Size.exactly(int(activations))

    run.engine_bytes = run.engine_size.nearest_bytes if run.engine_size else None
    run.memory_bytes = run.memory_size.nearest_bytes if run.memory_size else None
