"""What files hold, as one explained record."""

from collections.abc import Sequence

from steadyrt.analysis.files import file_rules
from steadyrt.analysis.files.clock_logs import analyse_clock_logs
from steadyrt.analysis.files.comparability import not_comparable
from steadyrt.analysis.files.empty_profile import profile_empty
from steadyrt.analysis.files.file_run import analyse_file_run
from steadyrt.analysis.files.joining import join, wrote
from steadyrt.analysis.profile_rules import opaque
from steadyrt.records.explanation import Explanation
from steadyrt.records.finding import Finding, about, by_severity


def explain_contents(
    found: Explanation, empty_files: Sequence[Finding], warmup_ms: float | None
) -> None:
    """Fills in what the readers left open."""
    join(found)
    runs, found.runs = found.runs, []
    for run in runs:
        try:
            if "record" not in run.formats:
                analyse_file_run(run, warmup_ms)
            found.findings += file_rules.apply(run)
            found.runs.append(run)
        except MemoryError:
            found.findings.append(out_of_memory(run.source))
    found.findings += analyse_clock_logs(found.telemetry, found.runs)
    of_engines = [p for p in found.profiles if p.kind == "layer" and not p.tool]
    found.findings += [profile_empty(p.source, found.runs) for p in of_engines if not p.layers]
    for profile in of_engines:
        found.findings += about(profile.source, [opaque([profile])])
    for empty in empty_files:
        source = empty.source or ""
        named = "prof" in source.lower().rpartition("/")[2]
        exported = any(wrote(run, "exportProfile", source) for run in found.runs)
        found.findings.append(profile_empty(source, found.runs) if named or exported else empty)
    found.findings = by_severity([not_comparable(found.runs), *found.findings])


def out_of_memory(source: str) -> Finding:
    message = f"There is not enough memory to read {source}. Split it, or free some memory."
    return Finding("unreadable-file", "warning", message, "", source)
