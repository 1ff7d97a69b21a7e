"""Findings on a run that was read from files. Each rule's docstring is its condition."""

import re

from msgspec import structs

from steadyrt.analysis import gpu_rules, run_rules
from steadyrt.analysis.files.file_run import averages_as_queries
from steadyrt.analysis.profile_rules import launch_times
from steadyrt.formats.trtexec.findings import respelled
from steadyrt.formats.trtexec.setup import major_version
from steadyrt.records.build import Loop
from steadyrt.records.file_run import FileRun, Stated
from steadyrt.records.finding import Finding, Severity, about
from steadyrt.records.layers import ONNXRUNTIME_PROFILER

DRIFT = 0.01
# Below this share of the time, stalls and pauses are noted and not warned of.
NOTABLE_SHARE = 0.01
STALL_IN_SUMMARY = 3
# With fewer switches than this, the modes are spells and not a mixture.
_FEW_SWITCHES = 10


def failed(run: FileRun) -> Finding | None:
    """trtexec said FAILED, or its log ends in an error."""
    if run.error:
        outcome = "trtexec failed" if run.status else "The log ends without a result"
        message = f"{outcome}. Its first error is `{run.error}`."
        remedy = "Later errors usually follow from this one."
        if "plugin" in run.error.lower():
            remedy = "Load the operator's plugin library, and check its name and version."
    elif run.status == "failed":
        message = "trtexec failed, and this log holds no error."
        message += f" Its last step is `{run.last_step}`." if run.last_step else ""
        remedy = "trtexec writes errors to stderr. Run it again with 2>&1 to keep them."
    else:
        return None
    return Finding("run-failed", "error", message, remedy)


def no_summary(run: FileRun) -> Finding | None:
    """trtexec passed, and timed nothing."""
    flags = run.setup.flags.keys()
    if run.status != "passed" or run.latency_ms or run.compute_ms:
        return None
    if flags & {"skipInference", "buildOnly"}:
        why, remedy = "it only built the engine", "Run the engine with --loadEngine."
    elif _profiles_while_timing(run):
        why = "profiling distorts the timing, so trtexec drops it, and --exportTimes with it"
        remedy = "Add --separateProfileRun to get both."
    else:
        why, remedy = "those lines are missing", "Save the whole log."
    return Finding("no-summary", "info", f"There is no summary, because {why}.", remedy)


def _profiles_while_timing(run: FileRun) -> bool:
    flags = run.setup.flags.keys()
    return bool(flags & {"dumpProfile", "exportProfile"}) and "separateProfileRun" not in flags


def timed_with_profiler(run: FileRun) -> Finding | None:
    """Before TensorRT 8.4, trtexec prints the summary of a run that its profiler disturbed."""
    release = tuple(map(int, re.findall(r"\d+", run.setup.version or "")[:2]))
    if run.setup.library != "TensorRT" or not (7,) <= release < (8, 4):
        return None
    if not (run.latency_ms and _profiles_while_timing(run)):
        return None
    return Finding(
        id="timed-with-profiler",
        severity="warning",
        message="These times were taken with the layer profiler on. It adds to each layer and "
        "makes each launch wait for the GPU, so they are not the engine's speed.",
        remedy="Add --separateProfileRun, or time it without a profile.",
    )


def onnxruntime_profiled(run: FileRun) -> list[Finding | None]:
    """The queries come from ONNX Runtime's profiler."""
    if run.tool != ONNXRUNTIME_PROFILER:
        return []
    message = "These times were taken with the profiler on. It adds to each node's time."
    profiled = Finding("timed-with-profiler", "info", message, "steadyrt bench times without it.")
    return [profiled, launch_times(run.setup.device)]


def warmup_too_short(run: FileRun) -> Finding | None:
    """trtexec's warm-up ended before the real one."""
    if "times" in run.formats and run.samples:
        return run_rules.warmup_too_short(run.samples, run.warmup_rows or 0, run.steady_state)
    rows, start = averages_as_queries(run), run.steady_state.start_query
    if not (rows and run.averages and start and run.total_host_walltime_s):
        return None
    steady = structs.replace(run.steady_state, start_query=start // run.averages.size)
    return run_rules.warmup_too_short(rows, 0, steady)


def warmup_included(run: FileRun) -> Finding | None:
    """A table starts with a warm-up that moves its mean."""
    steady, stated = run.steady_state, run.latency_ms
    if run.formats != ["table"] or not (steady.mean_ms and stated and stated.mean):
        return None
    bias = stated.mean / steady.mean_ms - 1
    if steady.verdict != "warmup" or bias <= run_rules.WARMUP_BIAS:
        return None
    rows = f"{steady.start_query:,} rows are a warm-up, and add"
    rows = "row is a warm-up, and adds" if steady.start_query == 1 else rows
    message = f"The first {rows} {bias:.1%} to the mean."
    return Finding("warmup-too-short", "warning", message, "Use the steady mean.")


def moving(run: FileRun) -> Finding | None:
    """The latency drifts by over 1%, far beyond its interval; or else it never settles."""
    drift, verdict = run.drift, run.steady_state.verdict
    remedy = "Record the GPU's clock and temperature beside a longer run."
    if drift and drift.low is not None:
        margin = drift.value - drift.low
        if abs(drift.value) > max(DRIFT, 2 * margin):
            way = "rises" if drift.value > 0 else "falls"
            message = f"Latency {way} by {abs(drift.value):.1%} over the run, so the mean depends "
            return Finding("drift", "warning", message + "on the run's length.", remedy)
    if verdict == "unsteady":
        message = "Latency never settles at one level, so there is no steady mean."
        if run.movement:
            message += f" It moves by {run.movement:.1%}."
        return Finding("unsteady", "warning", message, remedy)
    if verdict == "slowdown" and (run.steady_state.start_query or 0) > (run.warmup_rows or 0):
        message = f"Latency rises to a slower level after {run.steady_state.start_query:,} queries."
        return Finding("slowdown", "warning", message, remedy)
    return None


def two_modes(run: FileRun) -> Finding | None:
    """The latencies gather at two levels."""
    if not (modes := run.modes):
        return None
    pattern = "in long spells" if modes.switches < _FEW_SWITCHES else "mixed"
    return Finding(
        id="two-modes",
        severity="warning",
        message=f"Latency has two levels, {pattern}: {modes.fast_ms:.4g} ms for "
        f"{1 - modes.slow_share:.0%} of queries and {modes.slow_ms:.4g} ms for the rest. Few "
        "queries take the mean.",
        remedy="Look for a clock that switches, inputs that differ, or other work on the device.",
    )


def stalls(run: FileRun) -> Finding | None:
    """Some queries take over twice as long as nearly all others."""
    remedy = "They are counted. Look for other work on the device or the host."
    if found := run.stalls:
        message = (
            f"{found.count:,} of the queries stalled, which cost {found.time_share:.2%} of the "
            f"time. The worst, in row {found.worst_query + 1:,}, took {found.worst_ms:.4g} ms."
        )
        severity: Severity = "warning" if found.time_share >= NOTABLE_SHARE else "info"
        return Finding("stalls", severity, message, remedy)
    stated = run.latency_ms
    if run.rows or not (stated and stated.max and stated.p99):
        return None
    if (ratio := stated.max / stated.p99) <= STALL_IN_SUMMARY:
        return None
    message = f"The slowest query took {ratio:.0f} times the 99th percentile."
    how = "Record each query's time" if run.is_summary else "Add --exportTimes"
    return Finding("stalls", "info", message, f"{how} to see how many stalled, and when.")


def pauses(run: FileRun) -> Finding | None:
    """Long gaps between queries take 1% of the time or more."""
    found = run.pauses
    if not found or found.time_share < NOTABLE_SHARE:
        return None
    return Finding(
        id="pauses",
        severity="warning",
        message=f"{found.count:,} long gaps between queries took {found.time_share:.1%} of the "
        f"time; the longest, after row {found.worst_query + 1:,}, about {found.worst_ms:.2g} ms. "
        "They lower the throughput and are in no latency.",
        remedy="Look for other work on the host.",
    )


def _observed(run: FileRun) -> gpu_rules.Observed:
    def typical(stated: Stated | None) -> float:
        return (stated.median or stated.mean or 0.0) if stated else 0.0

    setup, walltime_s = run.setup, run.total_host_walltime_s
    # Before TensorRT 7, trtexec waited for each query.
    overlaps = not setup.expose_dma and (major_version(setup) or 7) >= 7 and bool(run.h2d_ms)
    return gpu_rules.Observed(
        enqueue_ms=typical(run.enqueue_ms),
        compute_ms=typical(run.compute_ms),
        h2d_ms=typical(run.h2d_ms),
        d2h_ms=typical(run.d2h_ms),
        computing_share=run.total_compute_s / walltime_s
        if run.total_compute_s and walltime_s
        else None,
        loop=Loop(
            regime="pipelined" if overlaps else "one-at-a-time",
            streams=setup.streams or 1,
            cuda_graph=setup.cuda_graph,
            idle_ms=setup.idle_ms or 0,
        ),
    )


def apply(run: FileRun) -> list[Finding]:
    """A record of steadyrt's brings findings of its own on what limits it."""
    found = [rule(run) for rule in (two_modes, stalls, pauses)] + onnxruntime_profiled(run)
    if "record" not in run.formats and not run.is_summary:
        profiled = timed_with_profiler(run)
        limits = [profiled] if profiled else gpu_rules.apply(_observed(run))
        defaulted = run_rules.dimension_filled(run.setup.defaulted_inputs)
        own = (failed, no_summary, warmup_too_short, warmup_included, moving)
        found = [*(rule(run) for rule in own), defaulted, *map(respelled, limits), *found]
    return about(run.source, found)
