"""Findings on runs and profiles that were read from files."""

import re
from collections.abc import Iterator

from msgspec import structs

from steadyrt.analysis import run_findings
from steadyrt.analysis.files.file_run import averages_as_queries
from steadyrt.analysis.files.joining import wrote
from steadyrt.analysis.profile_findings import host_times_only
from steadyrt.analysis.sampling.conditions import differences, differing, run_conditions
from steadyrt.formats.trtexec.log_findings import with_trtexec_flags
from steadyrt.formats.trtexec.setup import major_version
from steadyrt.records.build import Loop
from steadyrt.records.file_run import FileRun
from steadyrt.records.finding import Finding, Severity
from steadyrt.records.layers import ONNXRUNTIME_PROFILER

DRIFT = 0.01
# Stalls and pauses that take a smaller share of the time get no warning.
NOTABLE_SHARE = 0.01
STALL_IN_SUMMARY = 3
# With fewer switches than this, the two modes are long periods and not a mixture.
_FEW_SWITCHES = 10


def file_run_findings(run: FileRun) -> Iterator[Finding | None]:
    # A record of steadyrt has its own findings of these kinds.
    if "record" not in run.formats and not run.is_summary:
        yield from (run_failed(run), _no_summary(run), _warmup_timed(run), _changing(run))
        yield run_findings.dimension_defaulted(run.setup.defaulted_inputs)
        yield from map(with_trtexec_flags, _bottlenecks(run))
    yield from _irregular_queries(run)
    if run.tool == ONNXRUNTIME_PROFILER:
        message = "These times were taken with the profiler on. It adds to each node's time."
        yield Finding("timed-with-profiler", "info", message, "steadyrt bench times without it.")
        yield host_times_only(run.setup.device)


def run_failed(run: FileRun) -> Finding | None:
    """Report if trtexec printed FAILED, or if its log ends in an error."""
    if run.error:
        outcome = "trtexec failed" if run.status else "The log ends without a result"
        message = f"{outcome}. Its first error is `{run.error}`."
        remedy = "Later errors usually follow from this one."
        if "plugin" in run.error.lower():
            remedy = "Load the operator's plugin library, and check its name and version."
    elif run.status == "failed":
        message = "trtexec failed, and this log contains no error."
        message += f" Its last step is `{run.last_step}`." if run.last_step else ""
        remedy = "trtexec writes errors to stderr. Run it again with 2>&1 to keep them."
    else:
        return None
    return Finding("run-failed", "error", message, remedy)


def _no_summary(run: FileRun) -> Finding | None:
    """Note if trtexec passed but timed nothing."""
    flags = run.setup.flags.keys()
    if run.status != "passed" or run.latency_ms or run.compute_ms:
        return None
    if flags & {"skipInference", "buildOnly"}:
        why, remedy = "it only built the engine", "Run the engine with --loadEngine."
    elif _profiles_while_timing(run):
        why = "profiling distorts the timing, so trtexec omits the summary and --exportTimes"
        remedy = "Add --separateProfileRun to get both."
    else:
        why, remedy = "those lines are missing", "Save the whole log."
    return Finding("no-summary", "info", f"There is no summary, because {why}.", remedy)


def _profiles_while_timing(run: FileRun) -> bool:
    flags = run.setup.flags.keys()
    return bool(flags & {"dumpProfile", "exportProfile"}) and "separateProfileRun" not in flags


def _bottlenecks(run: FileRun) -> Iterator[Finding]:
    """Yield what limits the run. Before TensorRT 8.4, that can be trtexec's own profiler."""
    setup = run.setup
    release = tuple(map(int, re.findall(r"\d+", setup.version or "")[:2]))
    is_before_8_4 = setup.library == "TensorRT" and (7,) <= release < (8, 4)
    if is_before_8_4 and run.latency_ms and _profiles_while_timing(run):
        message = "These times were taken with the layer profiler on. It adds time to each layer "
        message += "and makes each launch wait for the GPU, so they do not show the engine's speed."
        remedy = "Add --separateProfileRun, or time it without a profile."
        yield Finding("timed-with-profiler", "warning", message, remedy)
        return
    # Before TensorRT 7, trtexec waited for each query.
    overlaps = not setup.expose_dma and (major_version(setup) or 7) >= 7 and bool(run.h2d_ms)
    loop = Loop(
        regime="pipelined" if overlaps else "one-at-a-time",
        streams=setup.streams or 1,
        cuda_graph=setup.cuda_graph,
        idle_ms=setup.idle_ms or 0,
    )
    yield from run_findings.bottleneck_findings([run], loop)


def _warmup_timed(run: FileRun) -> Finding | None:
    """Warn if the mean includes enough of the warm-up to change it."""
    steady, stated, start = run.steady_state, run.latency_ms, run.steady_state.start_query
    if "times" in run.formats and run.samples:
        return run_findings.warmup_too_short(run.samples, run.warmup_rows or 0, steady)
    if run.averages and start and run.total_host_walltime_s and (rows := averages_as_queries(run)):
        in_rows = structs.replace(steady, start_query=start // run.averages.size)
        return run_findings.warmup_too_short(rows, 0, in_rows)
    if run.formats != ["table"] or not (steady.mean_ms and stated and stated.mean):
        return None
    bias = stated.mean / steady.mean_ms - 1
    if steady.verdict != "warmup" or bias <= run_findings.WARMUP_BIAS:
        return None
    which = "row is a warm-up, and adds" if start == 1 else f"{start:,} rows are a warm-up, and add"
    message = f"The first {which} {bias:.1%} to the mean."
    return Finding("warmup-too-short", "warning", message, "Use the steady mean.")


def _changing(run: FileRun) -> Finding | None:
    """Warn if the latency drifts significantly and by over 1%, is unsteady, or slows down."""
    drift, verdict, start = run.drift, run.steady_state.verdict, run.steady_state.start_query
    remedy = "Make a longer run, and record the GPU's clock and temperature during it."
    if drift and drift.low is not None:
        margin = drift.value - drift.low
        if abs(drift.value) > max(DRIFT, 2 * margin):
            message = f"Latency {'rises' if drift.value > 0 else 'falls'} by {abs(drift.value):.1%}"
            message += " over the run, so the mean depends on the run's length."
            return Finding("drift", "warning", message, remedy)
    if verdict == "unsteady":
        message = "Latency never reaches a steady state, so there is no steady mean."
        if run.movement:
            message += f" It changes by {run.movement:.1%}."
        return Finding("unsteady", "warning", message, remedy)
    if verdict == "slowdown" and (start or 0) > (run.warmup_rows or 0):
        message = f"Latency rises to a slower level after {start:,} queries."
        return Finding("slowdown", "warning", message, remedy)
    return None


def _irregular_queries(run: FileRun) -> Iterator[Finding]:
    """Yield the findings on two levels of latency, on stalls and on gaps between queries."""
    if modes := run.modes:
        pattern = "in long periods" if modes.switches < _FEW_SWITCHES else "mixed"
        message = f"Latency has two levels, {pattern}: {modes.fast_ms:.4g} ms for "
        message += f"{1 - modes.slow_share:.0%} of queries and {modes.slow_ms:.4g} ms for the "
        message += "rest. Few queries are near the mean."
        remedy = "Look for a clock that switches, inputs that differ, or other work on the device."
        yield Finding("two-modes", "warning", message, remedy)
    stated = None if run.rows else run.latency_ms
    if stalls := run.stalls:
        message = f"{stalls.count:,} of the queries stalled, which cost {stalls.time_share:.2%} of "
        message += f"the time. The worst, in row {stalls.worst_query + 1:,}, took "
        message += f"{stalls.worst_ms:.4g} ms."
        severity: Severity = "warning" if stalls.time_share >= NOTABLE_SHARE else "info"
        remedy = "They are counted. Look for other work on the device or the host."
        yield Finding("stalls", severity, message, remedy)
    elif stated and stated.max and stated.p99 and stated.max / stated.p99 > STALL_IN_SUMMARY:
        message = f"The slowest query took {stated.max / stated.p99:.0f} times the 99th percentile."
        how = "Record each query's time" if run.is_summary else "Add --exportTimes"
        yield Finding("stalls", "info", message, f"{how} to see how many stalled, and when.")
    if (gaps := run.pauses) and gaps.time_share >= NOTABLE_SHARE:
        message = f"{gaps.count:,} long gaps between queries took {gaps.time_share:.1%} of the "
        message += f"time. The longest, after row {gaps.worst_query + 1:,}, took about "
        message += f"{gaps.worst_ms:.2g} ms. They lower the throughput, but no latency shows them."
        yield Finding("pauses", "warning", message, "Look for other work on the host.")


def not_comparable(runs: list[FileRun]) -> Finding | None:
    """Warn if runs were measured in different ways. Their model and precision may differ."""
    # A file that lists its configurations is meant to compare them.
    timed = [run for run in runs if (run.latency_ms or run.compute_ms) and not run.configuration]
    named = [(run.source, run_conditions(run.setup)) for run in timed]
    if not (listed := differences(named)):
        return None
    message = f"These runs were not measured in the same way. They differ in {listed}."
    remedy = "Compare them only if that is the difference that you mean to measure."
    generations = {major >= 11 for run in timed if (major := major_version(run.setup))}
    changed_in_11 = {"data transfers", "CUDA graph", "spin wait"}
    if len(generations) > 1 and differing(named).keys() & changed_in_11:
        message += " TensorRT 11 changed trtexec's defaults for transfers, graphs and spin wait."
        remedy = "Give the older version --noDataTransfers --useCudaGraph --useSpinWait, or give "
        remedy += "version 11 --includeDataTransfers --noCudaGraph --noSpinWait."
    return Finding("not-comparable", "warning", message, remedy)


def profile_empty(source: str, runs: list[FileRun]) -> Finding:
    """Say why trtexec's profile has no layers: from its log, or else the likely causes."""
    logs = (r for r in reversed(runs) if source in r.files or wrote(r, "exportProfile", source))
    remedy = "On TensorRT 8.2 or later, run --dumpProfile --separateProfileRun with --shapes. That "
    remedy += "also works with dynamic shapes."
    cause = (
        "The likely causes: the build failed or trtexec was killed; --skipInference, --buildOnly "
        "or --safe was given; or this is TensorRT 7 or older, whose profiler misses CUDA graphs "
        "and is not meant for enqueued queries."
    )
    if not (log := next(logs, None)):
        remedy += " Pass the log too, to see which cause applies."
    elif log.status != "passed":
        cause = "Its log shows that trtexec failed or did not finish."
    elif given := sorted(log.setup.flags.keys() & {"skipInference", "buildOnly", "safe"}):
        cause = f"Its log shows --{given[0]}, with which nothing is profiled."
    elif log.setup.cuda_graph and (major_version(log.setup) or 8) < 8:
        cause = "Its log shows a CUDA graph, which TensorRT 7 cannot profile."
    return Finding("profile-empty", "warning", f"The profile is empty. {cause}", remedy, source)
