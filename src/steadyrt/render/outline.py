"""The sections of any record."""

from steadyrt.formats.record_file import AnyRecord
from steadyrt.records.bench import Bench
from steadyrt.records.checkup import Checkup
from steadyrt.records.comparison import Comparison
from steadyrt.records.determinism import Determinism
from steadyrt.records.diff import Diff
from steadyrt.records.explanation import Explanation
from steadyrt.records.locking import LockSearch, Rebuild
from steadyrt.records.profiling import Profiling
from steadyrt.records.report import Report
from steadyrt.records.variance import Variance
from steadyrt.records.warmup import Warmup
from steadyrt.render.bench import bench_section
from steadyrt.render.checkup import checkup_section
from steadyrt.render.comparison import comparison_section
from steadyrt.render.determinism import determinism_section
from steadyrt.render.diff import diff_section
from steadyrt.render.document import Section
from steadyrt.render.explanation import explanation_sections
from steadyrt.render.locking import rebuild_section, search_sections
from steadyrt.render.profiling import profiling_section
from steadyrt.render.report import report_section
from steadyrt.render.variance import variance_section
from steadyrt.render.warmup import warmup_section


def outline(record: AnyRecord, most: int | None = None) -> list[Section]:
    """A long list gets `most` rows. With None, lists and names are cut to suit a terminal."""
    sections = _sections(record, most)
    if not isinstance(record, Explanation):
        others = record.other_kinds if isinstance(record, LockSearch) else []
        for section, subject in zip(sections, [record, *others], strict=True):
            section.subject = subject
    return sections


def _sections(record: AnyRecord, most: int | None) -> list[Section]:
    match record:
        case Bench():
            return [bench_section(record, most)]
        case Checkup():
            return [checkup_section(record)]
        case Comparison():
            return [comparison_section(record)]
        case Determinism():
            return [determinism_section(record)]
        case Diff():
            return [diff_section(record, most)]
        case Explanation():
            return explanation_sections(record, most)
        case LockSearch():
            return search_sections(record, most)
        case Rebuild():
            return [rebuild_section(record, most)]
        case Profiling():
            return [profiling_section(record, most)]
        case Report():
            return [report_section(record)]
        case Variance():
            return [variance_section(record, most)]
        case Warmup():
            return [warmup_section(record, most)]
