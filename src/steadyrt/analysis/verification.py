"""A rebuild against its lock. A cache that was passed is not a lock that held."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from steadyrt.analysis.diff.assemble import diff_builds
from steadyrt.errors import InputError
from steadyrt.formats.builds.layer_info import recorded_layers
from steadyrt.records.bench import Environment
from steadyrt.records.build import Build, Model
from steadyrt.records.columns import Tensors
from steadyrt.records.finding import Finding, by_severity, first_names
from steadyrt.records.layers import Layer
from steadyrt.records.lock import Entry, Expected
from steadyrt.records.locking import Rebuild
from steadyrt.records.options import Options
from steadyrt.stats.differences import digests

_FUSED_GEMM = re.compile(r"_gemm_\w+_fused\d+_kernel ")


class Locked(NamedTuple):
    entry: Entry
    source: str
    same_inputs: bool = False
    """Other values than the lock's are refused, since they cannot show the bits."""

    def check_samples(self, samples: list[Tensors]) -> None:
        ours, theirs = list(map(digests, samples)), [query.inputs for query in self.entry.queries]
        if (found := set(map(_shapes, ours))) != (locked := set(map(_shapes, theirs))):
            raise InputError(
                f"{self.source} is for the inputs {'; '.join(sorted(locked))}, and these are "
                f"{'; '.join(sorted(found))}. Other shapes need a lock of their own."
            )
        if self.same_inputs and not any(inputs in theirs for inputs in ours):
            remedy = "Drop --inputs, or lock again if the model's example inputs have changed."
            if self.entry.own_inputs:
                remedy = "Pass the same --inputs."
            raise InputError(f"The outputs in {self.source} are for other input values. {remedy}")


def _shapes(inputs: dict[str, str]) -> str:
    return ", ".join(f"{name} {text.rpartition(' ')[0]}" for name, text in inputs.items())


def compare_outputs(entry: Entry, queries: Sequence[Expected]) -> tuple[bool | None, list[str]]:
    """Whether the bits are the same, and the outputs in which they are not."""
    same = [
        (name, ours.outputs.get(name) == digest)
        for theirs in entry.queries
        for ours in queries
        if ours.inputs == theirs.inputs
        for name, digest in theirs.outputs.items()
        if digest
    ]
    changed = list(dict.fromkeys(name for name, equal in same if not equal))
    return not changed if same else None, changed


def verify(
    locked: Locked,
    model: Model,
    build: Build,
    options: Options,
    environment: Environment,
    queries: Sequence[Expected],
    misses: list[str],
    timed: int | None,
) -> Rebuild:
    entry, layers = locked.entry, recorded_layers(build, "the rebuild")
    diff = diff_builds(entry.tactics, layers) if entry.tactics and layers else None
    same_tactics = diff.identical if diff else None
    same_bits, changed_outputs = compare_outputs(entry, queries)
    shown = bool(same_tactics or same_bits or (diff and diff.unchanged and not misses))
    # On the user's other inputs, a builder that times nothing is given by its options alone.
    needs_proof = locked.same_inputs or build.tunes_at_build
    record = Rebuild(
        verified=(shown or not needs_proof) and False not in (same_tactics, same_bits),
        model=model,
        lock=locked.source,
        means=entry.pins.means,
        same_tactics=same_tactics,
        same_bits=same_bits,
        changed=diff.changed if diff else [],
        changed_outputs=changed_outputs,
        misses=misses,
        timed=timed,
        time_ms=entry.time_ms,
        metric=entry.metric,
        build=build,
        options=options,
        environment=environment,
    )
    record.findings = by_severity(_findings(record, entry))
    return record


def mismatch(record: Rebuild) -> str:
    parts = []
    if record.changed:
        parts.append(f"its tactics differ in {first_names([c.layer for c in record.changed])}")
    if record.changed_outputs:
        parts.append(f"its bits differ in {first_names(record.changed_outputs)}")
    if not parts:
        return (
            f"The rebuild cannot be verified against {record.lock}: neither its tactics nor its "
            "output bits can be compared."
        )
    return f"The rebuild is not the build in {record.lock}: {', and '.join(parts)}."


def _is_unheld(launch: str, entry: Entry) -> bool:
    return entry.target.library_version.startswith("8.5.") and bool(_FUSED_GEMM.search(launch))


def _unheld(layer: Layer, entry: Entry) -> int:
    """Count the kernels of a Myelin region that neither the selector nor the cache holds."""
    return sum(_is_unheld(launch, entry) for launch in layer.launches)


def _only_unheld_differ(record: Rebuild, entry: Entry) -> bool:
    def held(launches: Sequence[str]) -> list[str]:
        return [launch for launch in launches if not _is_unheld(launch, entry)]

    layers = entry.tactics.layers if entry.tactics else []
    locked = {layer.name: layer.launches for layer in layers if _unheld(layer, entry)}
    rebuilt = record.build.region_kernels
    return all(
        change.layer in locked and held(locked[change.layer]) == held(rebuilt.get(change.layer, []))
        for change in record.changed
    )


def _findings(record: Rebuild, entry: Entry) -> Iterator[Finding]:
    if not record.verified:
        remedy = "Build again, since a cache may leak only at times, or lock this device anew."
        if record.changed and record.same_bits and _only_unheld_differ(record, entry):
            remedy = "The lock cannot hold those kernels. Build again while the GPU is idle."
        elif not record.changed and not record.misses:
            remedy = (
                "No tactic is seen to differ. steadyrt determinism shows whether the bits change "
                "by call or by process; if not, lock this device anew."
            )
        yield Finding("lock-mismatch", "error", mismatch(record), remedy)
    if record.misses:
        held = " This time it chose as before." if record.verified else ""
        missed = first_names(record.misses).rstrip(".")
        message = f"The builder made choices anew: {missed}.{held}"
        yield Finding("lock-leaked", "warning", message, "Verify every rebuild.")
    if record.verified and record.same_bits is None:
        repeat = any(any(query.outputs.values()) for query in entry.queries)
        why = "these inputs are not the lock's" if repeat else "they change from call to call"
        message = f"The outputs' bits were not verified, since {why}."
        remedy = (
            "steadyrt build verifies them." if repeat else "steadyrt determinism finds out why."
        )
        yield Finding("bits-not-verified", "info" if repeat else "warning", message, remedy)
    layers = entry.tactics.layers if entry.tactics else []
    unseen = [layer.name for layer in layers if layer.type == "Myelin" and not layer.launches]
    if record.verified and record.same_tactics is None and unseen:
        yield Finding(
            id="region-not-verified",
            severity="warning",
            message=f"The kernels inside {first_names(unseen)} could not be read, so the lock "
            "does not show that they are the same. The speed may differ from the locked build's.",
            remedy="To read them, steadyrt needs a driver for CUDA 12.3 or later, and a query that "
            "a CUDA graph can hold.",
        )
    if unheld := {layer.name: count for layer in layers if (count := _unheld(layer, entry))}:
        yield Finding(
            id="choice-not-held",
            severity="warning",
            message=f"The lock cannot hold {sum(unheld.values())} kernels inside "
            f"{first_names(list(unheld))}. They are matrix products with a fused operation, which "
            "TensorRT 8.5 times again in every build. A rebuild that chooses others exits 1.",
            remedy="Build while the GPU is idle, or keep the engine: steadyrt build --save-engine.",
        )
    driver = record.build.device and record.build.device.cuda_driver
    if entry.driver and driver and driver != entry.driver:
        message = f"The lock was made under CUDA driver {entry.driver}, and this is {driver}."
        yield Finding("other-driver", "info", message, "The same kernels may run at another speed.")
    threads, cores = record.options.threads or 0, record.environment.cpu_count
    if cores and threads > cores:
        message = f"The lock has {threads} threads, and this process may use {cores} cores."
        yield Finding("too-few-cores", "warning", message, "Its measured speed will not hold.")
