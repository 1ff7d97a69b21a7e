"""Where a model's time goes, by layer and by shape."""

from steadyrt.records.bench import Environment, Stop
from steadyrt.records.build import Build, Model
from steadyrt.records.layers import Profile
from steadyrt.records.options import Options
from steadyrt.records.record import Record
from steadyrt.records.run import Run


class Profiling(Record, kw_only=True, tag="profile"):
    model: Model
    profiles: list[Profile]
    """One for each set of shapes."""
    processes: int
    runs: list[Run]
    """With no profiler attached: for each process, one at each set of shapes."""
    stop: Stop
    build: Build
    options: Options
    environment: Environment
