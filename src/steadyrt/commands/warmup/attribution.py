"""What explains the difference in time between two windows. No cause is named without evidence."""

import math
from collections.abc import Iterator

from steadyrt.analysis.gpu_rules import ENQUEUE_BOUND_SHARE
from steadyrt.commands.warmup.windows import Window
from steadyrt.records.warmup import Change, ChangeKind, Evidence, Suspect

CLOCK_MOVED = 0.005
# A suspect that can explain less of the change than this is not its cause.
SMALL_SHARE = 0.1
THROTTLE_RISE, LOST_CPU_RISE_PERCENT = 0.2, 3.0


def attributed(kind: ChangeKind, before: Window, after: Window, *, on_gpu: bool) -> Change:
    evidence = attribute(before, after, on_gpu=on_gpu, by_run=kind == "across-runs")
    return Change(kind=kind, before_ms=before.time_ms, after_ms=after.time_ms, evidence=evidence)


def attribute(one: Window, other: Window, *, on_gpu: bool, by_run: bool) -> list[Evidence]:
    """`by_run` says that the windows are of different runs, for which more is known."""
    slow, fast = sorted((one, other), key=lambda window: -window.time_ms)
    found = list(_on_gpu(slow, fast, by_run) if on_gpu else _on_cpu(slow, fast, by_run))
    return sorted(found, key=lambda evidence: -(evidence.share or 0))


def _on_cpu(slow: Window, fast: Window, by_run: bool) -> Iterator[Evidence]:
    yield _clock("cpu-clock", slow.cpu_mhz, fast.cpu_mhz, fast.time_ms, slow.time_ms - fast.time_ms)
    if by_run:
        yield _contention(slow, fast)


def _on_gpu(slow: Window, fast: Window, by_run: bool) -> Iterator[Evidence]:
    change_ms, compute_ms = slow.time_ms - fast.time_ms, fast.compute_ms or fast.time_ms
    # A clock cannot explain more than the kernels' time really changed by.
    kernels_ms = (slow.compute_ms or slow.time_ms) - compute_ms
    gpu = _clock("gpu-clock", slow.gpu_mhz, fast.gpu_mhz, compute_ms, change_ms, kernels_ms)
    memory = _clock(
        "memory-clock", slow.memory_mhz, fast.memory_mhz, compute_ms, change_ms, kernels_ms
    )
    if memory.verdict == "cause" and gpu.verdict == "cause":
        # Kernels are bound by one or the other, and nothing here shows which.
        memory = Evidence("memory-clock", "possible", memory.share, memory.detail)
    yield from (gpu, memory, _throttling(slow, fast, gpu), _host(slow, fast, change_ms))
    if slow.enqueue_ms and fast.enqueue_ms and _waits_for_host(slow):
        yield _clock("cpu-clock", slow.cpu_mhz, fast.cpu_mhz, fast.enqueue_ms, change_ms)
    if slow.copies_ms is not None and fast.copies_ms is not None:
        detail = f"{slow.copies_ms:.3g} against {fast.copies_ms:.3g} ms, their launch included"
        yield _by_share("copies", (slow.copies_ms - fast.copies_ms) / change_ms, detail)
    if by_run:
        yield _other_processes(slow, fast)


def _by_share(suspect: Suspect, share: float, detail: str) -> Evidence:
    share = min(max(share, 0.0), 1.0)
    return Evidence(suspect, "cause" if share >= SMALL_SHARE else "ruled-out", share, detail)


def _clock(
    suspect: Suspect,
    slow_mhz: float | None,
    fast_mhz: float | None,
    bound_ms: float,
    change_ms: float,
    most_ms: float = math.inf,
) -> Evidence:
    """Work that a clock bounds takes a fixed number of cycles: time times frequency."""
    if not (slow_mhz and fast_mhz):
        return Evidence(suspect, "not-read")
    if abs(fast_mhz / slow_mhz - 1) < CLOCK_MOVED:
        return Evidence(suspect, "ruled-out", 0.0, f"did not move from {fast_mhz:.0f} MHz")
    explained_ms = min(bound_ms * (fast_mhz / slow_mhz - 1), most_ms)
    return _by_share(
        suspect, explained_ms / change_ms, f"{slow_mhz:.0f} against {fast_mhz:.0f} MHz"
    )


def _throttling(slow: Window, fast: Window, clock: Evidence) -> Evidence:
    if slow.throttled is None:
        return Evidence("throttling", "not-read")
    if slow.throttled - (fast.throttled or 0) < THROTTLE_RISE or clock.verdict == "ruled-out":
        return Evidence("throttling", "ruled-out")
    detail = f"in {slow.throttled:.0%} of the slower queries"
    return Evidence("throttling", "cause" if clock.share else "possible", clock.share, detail)


def _waits_for_host(window: Window) -> bool:
    return (window.enqueue_ms or 0) > ENQUEUE_BOUND_SHARE * (window.compute_ms or math.inf)


def _host(slow: Window, fast: Window, change_ms: float) -> Evidence:
    """Time outside the GPU's events is the host's, and so is a launch that the GPU waits for."""
    if slow.enqueue_ms is None or fast.enqueue_ms is None:
        return Evidence("host", "not-read")

    def outside_ms(window: Window) -> float:
        return window.time_ms - (window.compute_ms or window.time_ms) - (window.copies_ms or 0)

    launch_ms, outer_ms = slow.enqueue_ms - fast.enqueue_ms, outside_ms(slow) - outside_ms(fast)
    kernels_ms = max((slow.compute_ms or 0) - (fast.compute_ms or 0), 0)
    detail = f"a launch takes {slow.enqueue_ms:.2g} against {fast.enqueue_ms:.2g} ms"
    most = _by_share("host", (outer_ms + min(max(launch_ms, 0), kernels_ms)) / change_ms, detail)
    certain = _waits_for_host(slow) or outer_ms >= SMALL_SHARE * change_ms
    if most.verdict == "cause" and not certain:
        return Evidence("host", "possible", most.share, detail)
    return most


def _other_processes(slow: Window, fast: Window) -> Evidence:
    """One that is there in both may still have worked in only one."""
    if slow.other_processes is None:
        return Evidence("other-process", "not-read")
    if not slow.other_processes:
        return Evidence("other-process", "ruled-out")
    only = fast.other_processes == 0
    detail = f"on the GPU during {'only the slower' if only else 'these'} runs"
    return Evidence("other-process", "cause" if only else "possible", None, detail)


def _contention(slow: Window, fast: Window) -> Evidence:
    if slow.lost_cpu_percent is None or fast.lost_cpu_percent is None:
        return Evidence("host", "not-read")
    detail = f"{slow.lost_cpu_percent:.0f}% against {fast.lost_cpu_percent:.0f}% of the CPU's time "
    detail += "went elsewhere"
    rose = slow.lost_cpu_percent - fast.lost_cpu_percent >= LOST_CPU_RISE_PERCENT
    # Neighbours that only share its caches take no time from it.
    return Evidence("host", "cause" if rose else "possible", None, detail)
