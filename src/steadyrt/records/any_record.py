"""The record of any command."""

from steadyrt.records.bench import Bench
from steadyrt.records.checkup import Checkup
from steadyrt.records.comparison import Comparison
from steadyrt.records.determinism import Determinism
from steadyrt.records.diff import Diff
from steadyrt.records.explanation import Explanation
from steadyrt.records.locking import LockSearch, Rebuild
from steadyrt.records.profiling import Profiling
from steadyrt.records.report import Report
from steadyrt.records.sweep import Sweep
from steadyrt.records.variance import Variance
from steadyrt.records.warmup import Warmup

AnyRecord = (
    Bench
    | Explanation
    | Diff
    | Variance
    | Comparison
    | Warmup
    | Profiling
    | Checkup
    | Determinism
    | Sweep
    | LockSearch
    | Rebuild
    | Report
)
