"""A record in 80 columns, the answer first."""

from steadyrt.records.bench import Bench
from steadyrt.records.diff import Diff
from steadyrt.records.explanation import Explanation
from steadyrt.render.bench import bench_blocks
from steadyrt.render.diff import diff_blocks
from steadyrt.render.explanation import explanation_blocks


def to_text(record: Bench | Explanation | Diff) -> str:
    """The text that the record's command prints."""
    if isinstance(record, Bench):
        blocks = bench_blocks(record)
    else:
        blocks = diff_blocks(record) if isinstance(record, Diff) else explanation_blocks(record)
    return "\n\n".join("\n".join(block) for block in blocks if block)
