"""Findings on how far a profile can be trusted. Each rule's docstring is its condition."""

import re
from collections.abc import Sequence

from steadyrt.analysis import gpu_rules, host_rules, run_rules
from steadyrt.records.finding import Finding
from steadyrt.records.layers import Profile
from steadyrt.records.profiling import Profiling

DISTORTION = 0.1
OPAQUE_SHARE = 0.1
_ON_GPU = re.compile("cuda|tensorrt|rocm|migraphx|dml|webgpu", re.IGNORECASE)


def distorted(record: Profiling) -> Finding | None:
    """At some shape the layers' sum is over 10% from the undisturbed time, beyond doubt."""
    ratios = ((profile.overhead, profile.source) for profile in record.profiles if profile.overhead)
    off = [
        (ratio.value, label)
        for ratio, label in ratios
        if abs(ratio.value - 1) > DISTORTION and ((ratio.low or 0) > 1 or (ratio.high or 1) < 1)
    ]
    if not off:
        return None
    ratio_value, label = max(off, key=lambda pair: abs(pair[0] - 1))
    message = f"At {label} the layers add up to {ratio_value:.2f} times the undisturbed time. "
    if ratio_value > 1:
        message += "The profiler's cost falls on each layer alike, so short ones look too long."
        return Finding("profile-distorted", "warning", message, "Trust the long layers.")
    message += "The rest lies between layers, where the host launches them."
    remedy = "Try --cuda-graph." if record.build.loop.cuda_graph is False else ""
    return Finding("time-between-layers", "info", message, remedy)


def opaque(profiles: Sequence[Profile]) -> Finding | None:
    """A tenth of the time is in regions that TensorRT's compiler reports as one layer."""
    share = max(
        sum(layer.percent or 0 for layer in profile.layers if "{ForeignNode[" in layer.name) / 100
        for profile in profiles
    )
    if share < OPAQUE_SHARE:
        return None
    amount = f"Up to {share:.0%}" if len(profiles) > 1 else f"{share:.0%}"
    message = f"{amount} of the time is in ForeignNode regions, "
    message += "which TensorRT compiles whole. It cannot be given to the single nodes in them."
    return Finding("opaque-layers", "info", message, "Nsight Systems shows their kernels.")


def nodes_unknown(record: Profiling) -> Finding | None:
    """No layer could be tied to a node of the model."""
    if any(layer.nodes for profile in record.profiles for layer in profile.layers):
        return None
    remedy = "Build it with --profilingVerbosity=detailed." if record.model.kind == "engine" else ""
    message = "The runtime does not say which of the model's nodes each layer computes."
    return Finding("nodes-unknown", "info", message, remedy)


def launch_times(providers: str | None) -> Finding | None:
    """ONNX Runtime profiles a GPU provider."""
    if not _ON_GPU.search(providers or ""):
        return None
    message = "ONNX Runtime times each node on the host, so on a GPU these are launch times."
    return Finding("host-times-only", "warning", message, "Profile with --backend tensorrt.")


def apply(record: Profiling) -> list[Finding | None]:
    seen = gpu_rules.Observed(states=[run.gpu for run in record.runs if run.gpu])
    return [
        launch_times(record.build.provider),
        *(rule(record) for rule in (distorted, nodes_unknown)),
        opaque(record.profiles),
        *record.build.findings,
        run_rules.inputs_filled(record.build.inputs),
        *gpu_rules.apply(seen),
        *host_rules.apply(record.runs),
    ]
