"""A record in 80 columns, the answer first."""

from collections.abc import Callable
from typing import Any

from steadyrt.formats.record_file import AnyRecord
from steadyrt.records.bench import Bench
from steadyrt.records.checkup import Checkup
from steadyrt.records.comparison import Comparison
from steadyrt.records.determinism import Determinism
from steadyrt.records.diff import Diff
from steadyrt.records.explanation import Explanation
from steadyrt.records.locking import LockSearch, Rebuild
from steadyrt.records.profiling import Profiling
from steadyrt.records.variance import Variance
from steadyrt.records.warmup import Warmup
from steadyrt.render.bench import bench_blocks
from steadyrt.render.checkup import checkup_blocks
from steadyrt.render.comparison import comparison_blocks
from steadyrt.render.determinism import determinism_blocks
from steadyrt.render.diff import diff_blocks
from steadyrt.render.explanation import explanation_blocks
from steadyrt.render.locking import rebuild_blocks, search_blocks
from steadyrt.render.profiling import profiling_blocks
from steadyrt.render.text import Block
from steadyrt.render.variance import variance_blocks
from steadyrt.render.warmup import warmup_blocks

_BLOCKS: dict[type, Callable[[Any], list[Block]]] = {
    Bench: bench_blocks,
    Checkup: checkup_blocks,
    Comparison: comparison_blocks,
    Determinism: determinism_blocks,
    Diff: diff_blocks,
    Explanation: explanation_blocks,
    LockSearch: search_blocks,
    Rebuild: rebuild_blocks,
    Profiling: profiling_blocks,
    Variance: variance_blocks,
    Warmup: warmup_blocks,
}


def to_text(record: AnyRecord) -> str:
    """The text that the record's command prints."""
    return "\n\n".join("\n".join(block) for block in _BLOCKS[type(record)](record) if block)
