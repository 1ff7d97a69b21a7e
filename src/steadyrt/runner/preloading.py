"""Starts the processes of several rounds at once, where a process is slow to load its build.

PyTorch needs 20 to 30 s on one core to import and trace a model that is then timed for a second.
Each process is still a fresh one, and is paused until its round.
"""

from collections.abc import Sequence

from steadyrt.cores import usual_threads
from steadyrt.errors import SteadyrtError
from steadyrt.runner.built_model import BuiltModel, Process
from steadyrt.telemetry.host import available_bytes

_SLOW_LOAD_S = 5.0
# Of the host's free memory, and of all the device's. A run may need more than its build did.
_MEMORY_SHARE = 0.5


def preload(builds: Sequence[BuiltModel], rounds: int) -> None:
    """Load the processes for at most so many rounds, unless those of the next round are loaded."""
    if all(built.preloaded for built in builds) or (count := _rounds_at_once(builds, rounds)) < 2:
        return
    new = []
    try:
        for built in builds:
            while len(built.preloaded) < count:
                built.preloaded.append(process := Process(built, "a run"))
                new.append(process)
        for process in new:
            process.wait_until_loaded()
            process.pause()
    except SteadyrtError:
        # If memory was not the cause, the round itself fails in the same way.
        for built in builds:
            built.close_preloaded()
            built.may_preload = False


def _rounds_at_once(builds: Sequence[BuiltModel], most: int) -> int:
    loads_s = [min(built.loads_s) for built in builds if built.loads_s]
    is_slow = max(loads_s or [built.cost_s for built in builds]) > _SLOW_LOAD_S
    if not (is_slow and all(built.may_preload for built in builds)):
        return 1
    host = sum(built.result.peak_memory_bytes or 0 for built in builds) / available_bytes()
    device = sum(built.result.device_memory_share for built in builds)
    return int(min(most, usual_threads() / len(builds), _MEMORY_SHARE / max(host, device, 1e-9)))
