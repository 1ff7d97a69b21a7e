"""What files hold, as one explained record."""

from collections.abc import Sequence

from steadyrt.analysis.explain import file_rules
from steadyrt.analysis.explain.clock_logs import analyse_clock_logs
from steadyrt.analysis.explain.comparability import not_comparable
from steadyrt.analysis.explain.empty_profile import profile_empty
from steadyrt.analysis.explain.file_run import analyse_file_run
from steadyrt.analysis.explain.joining import join, wrote
from steadyrt.analysis.profile.profile_rules import opaque
from steadyrt.records.explanation import Explanation
from steadyrt.records.finding import Finding, about, by_severity


def explain_contents(
    found: Explanation, empty_files: Sequence[Finding], warmup_ms: float | None
) -> None:
    """Fills in what the readers left open."""
    join(found)
    for run in found.runs:
        if "record" not in run.formats:
            analyse_file_run(run, warmup_ms)
        found.findings += file_rules.apply(run)
    found.findings += analyse_clock_logs(found.telemetry, found.runs)
    found.findings += [profile_empty(p.source, found.runs) for p in found.profiles if not p.layers]
    for profile in found.profiles:
        found.findings += about(profile.source, [opaque([profile])])
    for empty in empty_files:
        source = empty.source or ""
        named = "prof" in source.lower().rpartition("/")[2]
        exported = any(wrote(run, "exportProfile", source) for run in found.runs)
        found.findings.append(profile_empty(source, found.runs) if named or exported else empty)
    found.findings = by_severity([not_comparable(found.runs), *found.findings])
