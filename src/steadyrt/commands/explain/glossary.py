"""Defines what each of trtexec's figures and fields means, by version."""

import difflib
import re

from steadyrt.errors import InputError
from steadyrt.records.explanation import Definition

_EVENTS, _HOST = "CUDA events, on the GPU", "the host's CPU clock"

DEFINITIONS = (
    Definition(
        "query",
        ["queries", "row", "rows", "iterations", "Timing trace", "exportTimes", "duration"],
        "One execution of the engine on one batch. Each row of --exportTimes is one query, never "
        "an average. trtexec runs until both --duration (3 s) and --iterations (10) are "
        "reached, so the count depends on the speed.",
        versions={
            "5": "There are --iterations lines, each of --avgRuns queries.",
            "7.0 to 8.4": "The file also has the warm-up's rows.",
            "8.5 on": "The file leaves the warm-up's rows out. --warmUp=0 keeps them.",
            "implicit batch": "The log counts samples: rows times --batch.",
        },
    ),
    Definition(
        "Latency",
        ["latencyMs", "latency_ms", "Host Latency"],
        "The sum of the copy to the GPU, the compute time and the copy back. It excludes waiting "
        "between them, and all work on the CPU.",
        _EVENTS,
        {
            "5": "Not reported, and nothing is copied.",
            "6": "The host's time to launch a query and wait for it. Nothing is copied.",
            "7": "Printed as Host Latency, though the GPU times it.",
            "11": "Transfers are off by default, so it equals the compute time.",
        },
    ),
    Definition(
        "GPU Compute Time",
        ["computeMs", "compute_ms", "GPU Compute", "GPU latency"],
        "From before a query's first kernel to after its last. It includes any gaps in which the "
        "GPU waits for the host to launch the next kernel.",
        _EVENTS,
        {"5": "Printed as 'Average over N runs is ...'."},
    ),
    Definition(
        "H2D Latency",
        ["h2dMs", "h2d_ms", "inMs"],
        "Copying one query's inputs from the host to the GPU. 0 with transfers off.",
        _EVENTS,
        {"7": "The field is inMs, and the log omits it.", "11": "Off by default."},
    ),
    Definition(
        "D2H Latency",
        ["d2hMs", "d2h_ms", "outMs"],
        "Copying one query's outputs from the GPU to the host. 0 with transfers off.",
        _EVENTS,
        {"7": "The field is outMs, and the log omits it.", "11": "Off by default."},
    ),
    Definition(
        "End-to-End Host Latency",
        ["endToEndMs", "end_to_end_ms", "end to end", "e2e"],
        "From the start of a query's input copy to the end of its output copy. trtexec keeps two "
        "queries in flight, so this includes waiting for the previous one. It can approach twice "
        "the compute time. It is not inMs + computeMs + outMs; that is the latency.",
        _EVENTS,
        {"7.0 to 8.2": "Reported.", "8.4 on": "Removed. It is endD2hMs - startH2dMs."},
    ),
    Definition(
        "Enqueue Time",
        ["enqueue_ms", "startEnqMs", "endEnqMs"],
        "How long the host takes to launch one query's kernels. It overlaps the compute time, and "
        "is not added to the latency. When it nears the compute time, the GPU waits for the host.",
        _HOST,
        {
            "7.1 and 7.2": "The file has these two timestamps under startInMs and endInMs, and "
            "the copy's under startEnqMs and endEnqMs."
        },
    ),
    Definition(
        "Throughput",
        ["qps", "throughput_qps", "fps", "samples_per_s"],
        "Timed queries divided by Total Host Walltime. Multiply by the batch size for samples per "
        "second. Queries overlap, so it is not 1 / latency.",
        _EVENTS,
        {"implicit batch": "Already multiplied by --batch, so it counts samples."},
    ),
    Definition(
        "Total Host Walltime",
        ["walltime", "total_host_walltime_s", "host walltime"],
        "From the start of the first timed query to the end of the last. Despite its name, the GPU "
        "times it.",
        _EVENTS,
        {
            "5": "'host walltime' is the mean time of one query, on the host's clock.",
            "6": "On the host's clock, as is the throughput.",
        },
    ),
    Definition(
        "Total GPU Compute Time",
        ["total compute time", "total_compute_s"],
        "The sum of the timed queries' compute times. If it is far below the walltime, the "
        "GPU was idle. With several streams it can exceed the walltime.",
        _EVENTS,
    ),
    Definition(
        "timestamps",
        [
            *("startComputeMs", "endComputeMs", "startH2dMs", "endH2dMs", "startD2hMs"),
            *("endD2hMs", "startInMs", "endInMs", "startOutMs", "endOutMs"),
        ],
        "When each stage began and ended, in ms since inference began. They have six digits, so "
        "take durations from their own fields, and do not subtract.",
        _EVENTS,
        {
            "7": "In and Out stand for H2d and D2h.",
            "7.1 and 7.2": "startInMs and endInMs are swapped with startEnqMs and endEnqMs.",
        },
    ),
    Definition(
        "warmUp",
        ["warmup_queries", "warmup_ms", "Warmup completed"],
        "The queries whose kernels start in the first --warmUp ms (200). The summary excludes "
        "them. The time is fixed: trtexec does not check that a steady state was reached.",
        _EVENTS,
        {"5": "There is none."},
    ),
    Definition(
        "avgRuns",
        ["Average on", "Average over", "Trace averages"],
        "How many queries each 'Average on' line of the log covers. It changes nothing in the "
        "summary or in --exportTimes.",
        versions={"5": "It also sets how many queries run."},
    ),
    Definition(
        "percentile",
        ["p90", "p95", "p99", "min", "max", "mean", "median"],
        "Statistics of the timed queries of one run. A percentile is one of the measured values, "
        "with no interpolation: p99 of 100 queries or fewer is their maximum.",
        versions={"to 8.4": "99% by default.", "8.5 on": "90%, 95% and 99%."},
    ),
    Definition(
        "coefficient of variance",
        ["cov", "coefficient of variation", "unstable"],
        "The standard deviation of the compute times, divided by their mean. A few stalls are "
        "enough to raise it.",
        _EVENTS,
        {"8.4 to 10.13.0": "trtexec warns above 1%.", "10.13.3 on": "It warns above 2.5%."},
    ),
    Definition(
        "profile",
        [
            *("timeMs", "averageMs", "average_ms", "medianMs", "percentage", "count"),
            *("exportProfile", "dumpProfile"),
        ],
        "Times by layer. count is the number of queries, warm-up included. timeMs is a layer's sum "
        "over all of them, averageMs is timeMs / count, and percentage is its share. Timing each "
        "layer adds work, so the layers' sum can exceed the compute time.",
        "TensorRT's profiler, on the GPU",
        {
            "8.4 on": "Adds medianMs.",
            "8.4 to 10": "Without --separateProfileRun there is no summary and no times file.",
            "11": "Always profiled in a run of its own.",
        },
    ),
    Definition(
        "tactic",
        ["TacticValue", "TacticName", "exportLayerInfo", "LayerType"],
        "The kernel that computes a layer. The builder times the candidates and keeps the fastest, "
        "so noise decides near ties. A Myelin layer's tactic of 0 says nothing about its kernels.",
        versions={
            "8.2 on": "--exportLayerInfo lists them, if built with --profilingVerbosity=detailed."
        },
    ),
    Definition(
        "Compute Clock Rate",
        ["Application Compute Clock Rate", "Memory Clock Rate"],
        "A nominal clock from the device's properties. It is not the clock during the run.",
    ),
    Definition(
        "GR3D_FREQ",
        ["GR3D", "GR3D2_FREQ", "gpu_mhz", "pclk", "clocks.sm"],
        "In tegrastats, X%@[Y,Z] is the GPU's busy share at its present clock, then each GPC's "
        "clock in MHz, with 0 for one that is off. nvidia-smi calls the clock clocks.sm, or pclk.",
    ),
    Definition(
        "EMC_FREQ",
        ["EMC", "memory_mhz", "mclk"],
        "In tegrastats, X%@Y is the share of memory bandwidth in use, and the memory clock in MHz.",
    ),
    Definition(
        "round trip",
        ["round_trip_ms"],
        "steadyrt's own: from submitting a query until the host knows that it is done.",
        _HOST,
    ),
)


def define(names: str) -> list[Definition]:
    """Return the definitions for one name, for several between commas, or for `all`."""
    if names.lower() == "all":
        return list(DEFINITIONS)
    return [_definition(name.strip()) for name in names.split(",")]


def _definition(name: str) -> Definition:
    by_name = {alias: entry for entry in DEFINITIONS for alias in (entry.name, *entry.also)}
    by_key = {_key(alias): entry for alias, entry in reversed(by_name.items())}
    if entry := by_name.get(name) or by_key.get(_key(name)):
        return entry
    close = difflib.get_close_matches(name, by_name, 3, 0.5)
    hint = f"Did you mean {' or '.join(close)}? " if close else ""
    raise InputError(f"There is no metric or field {name!r}. {hint}--metric all lists them.")


def _key(name: str) -> str:
    """Return a key that is the same for computeMs, compute_ms and 'compute time'."""
    letters = re.sub(r"\(.*|[^a-z0-9]", "", name.lower())
    return re.sub(r"(?<=...)(ms|time)$", "", letters)
