"""Findings on how far a profile can be trusted."""

import re
from collections.abc import Iterator, Sequence

from steadyrt.analysis.machine_findings import machine_findings
from steadyrt.analysis.run_findings import guessed_inputs
from steadyrt.records.finding import Finding
from steadyrt.records.layers import Profile
from steadyrt.records.profiling import Profiling

DISTORTION = 0.1
OPAQUE_SHARE = 0.1
_GPU_PROVIDER = re.compile("cuda|tensorrt|rocm|migraphx|dml|webgpu", re.IGNORECASE)


def profiling_findings(record: Profiling) -> Iterator[Finding | None]:
    yield host_times_only(record.build.provider)
    yield _distorted(record)
    if not any(layer.nodes for profile in record.profiles for layer in profile.layers):
        message = "The runtime does not say which of the model's nodes each layer computes."
        # An engine lists its precisions only if it is detailed.
        lacks_details = record.model.kind == "engine" and not record.build.precisions
        remedy = "Build it with --profilingVerbosity=detailed." if lacks_details else ""
        yield Finding("nodes-unknown", "info", message, remedy)
    yield opaque_layers(record.profiles)
    yield from record.build.findings
    yield guessed_inputs(record.build.inputs)
    yield from machine_findings(record.runs, record.build)


def _distorted(record: Profiling) -> Finding | None:
    """Report if the layers' sum differs from the unprofiled time by over 10%, significantly."""
    distorted = [
        (ratio.value, profile.source)
        for profile in record.profiles
        if (ratio := profile.overhead)
        and abs(ratio.value - 1) > DISTORTION
        and ((ratio.low or 0) > 1 or (ratio.high or 1) < 1)
    ]
    if not distorted:
        return None
    factor, label = max(distorted, key=lambda pair: abs(pair[0] - 1))
    message = f"At {label} the layers add up to {factor:.2f} times the time without the profiler. "
    if factor > 1:
        message += "The profiler adds the same cost to each layer, so short layers look too long."
        return Finding("profile-distorted", "warning", message, "Trust the long layers.")
    message += "The rest of the time is between the layers, while the host launches them."
    remedy = "Try --cuda-graph." if record.build.loop.cuda_graph is False else ""
    return Finding("time-between-layers", "info", message, remedy)


def opaque_layers(profiles: Sequence[Profile]) -> Finding | None:
    """Note if a tenth of the time is in regions that TensorRT reports as one layer."""
    share = max(
        sum(layer.percent or 0 for layer in profile.layers if "{ForeignNode[" in layer.name) / 100
        for profile in profiles
    )
    if share < OPAQUE_SHARE:
        return None
    amount = f"Up to {share:.0%}" if len(profiles) > 1 else f"{share:.0%}"
    message = f"{amount} of the time is in ForeignNode regions. TensorRT compiles each region as "
    message += "a whole, so this time cannot be split among its nodes."
    return Finding("opaque-layers", "info", message, "Nsight Systems shows their kernels.")


def host_times_only(providers: str | None) -> Finding | None:
    """Warn if ONNX Runtime profiled a GPU provider."""
    if not _GPU_PROVIDER.search(providers or ""):
        return None
    message = "ONNX Runtime times each node on the host, so on a GPU these are launch times."
    return Finding("host-times-only", "warning", message, "Profile with --backend tensorrt.")
