"""Findings for users of trtexec. `--help` loads `flags`, which therefore imports no record."""

from steadyrt.formats.trtexec.flags import in_trtexec_words
from steadyrt.records.finding import Finding


def respelled(finding: Finding) -> Finding:
    message, remedy = map(in_trtexec_words, (finding.message, finding.remedy))
    return Finding(finding.id, finding.severity, message, remedy, finding.source)
