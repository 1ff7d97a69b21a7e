"""Checks a rebuild against its lock, since the builder may ignore the timing cache."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from steadyrt.analysis.diff.layer_changes import diff_builds
from steadyrt.analysis.output_checks import ROUNDED
from steadyrt.analysis.unlockable_kernels import choice_not_held, only_unlockable_differ
from steadyrt.errors import InputError
from steadyrt.formats.builds.layer_info import recorded_layers
from steadyrt.formats.builds.torch_trace import readable_name
from steadyrt.formats.shapes import format_shape
from steadyrt.records.bench import Environment
from steadyrt.records.build import Build, Model
from steadyrt.records.columns import Tensors
from steadyrt.records.diff import Change
from steadyrt.records.finding import Finding, by_severity, first_names
from steadyrt.records.lock import INDUCTOR, Entry, Expected
from steadyrt.records.locking import Rebuild
from steadyrt.records.options import Options
from steadyrt.stats.differences import digests

SAME_TACTICS = (
    "No known tactic differs. steadyrt determinism shows whether the outputs change between calls "
    "or processes."
)


class LockedEntry(NamedTuple):
    """The entry of a lock that a build has to match."""

    entry: Entry
    source: str
    same_inputs: bool = False
    """Whether to refuse other input values, with which the output bits cannot be compared."""

    @property
    def needs_no_inputs(self) -> bool:
        """Whether generated values can verify a build that was locked with the user's own."""
        return self.same_inputs and self.entry.probe is not None

    def has_shapes_of(self, samples: list[Tensors]) -> bool:
        found = ({name: values.shape for name, values in sample.items()} for sample in samples)
        return list(found) == [query.shapes() for query in self.entry.queries]

    def check_samples(self, samples: list[Tensors]) -> None:
        given, saved = list(map(digests, samples)), [one.inputs for one in self.entry.all_queries]
        found, locked = set(map(_shapes, given)), {_shapes(q.inputs) for q in self.entry.queries}
        if found != locked and not self.entry.in_range:
            raise InputError(
                f"{self.source} is for the inputs {'; '.join(sorted(locked))}, and these are "
                f"{'; '.join(sorted(found))}. Other shapes need a lock of their own, or one for a "
                "range, with --min-shapes and --max-shapes."
            )
        if self.same_inputs and not any(inputs in saved for inputs in given):
            remedy = "Remove --inputs, or lock again if the model's example inputs have changed."
            if self.entry.own_inputs:
                remedy = "Pass the same --inputs."
            raise InputError(f"The outputs in {self.source} are for other input values. {remedy}")


def _shapes(inputs: dict[str, str]) -> str:
    return ", ".join(f"{name} {text.rpartition(' ')[0]}" for name, text in inputs.items())


def compare_outputs(entry: Entry, queries: Sequence[Expected]) -> tuple[bool | None, list[str]]:
    """Return whether the outputs are bit-exact (None if unknown), and those that differ."""
    same = [
        (name, rebuilt.outputs.get(name) == digest)
        for locked in entry.all_queries
        for rebuilt in queries
        if rebuilt.inputs == locked.inputs
        for name, digest in locked.outputs.items()
        if digest
    ]
    changed = list(dict.fromkeys(name for name, equal in same if not equal))
    return not changed if same else None, changed


def _compared_shapes(entry: Entry, queries: Sequence[Expected]) -> list[str]:
    """Return the range's shapes at which outputs were compared, with one text for equal inputs."""
    rebuilt = [query.inputs for query in queries]
    compared = (q for q in entry.in_range if q.inputs in rebuilt and any(q.outputs.values()))
    shapes = sorted({tuple(dict.fromkeys(query.shapes().values())) for query in compared})
    return [",".join(map(format_shape, own)) for own in shapes]


def verify(
    locked: LockedEntry,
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
    same_digits, same_cache = None, not misses if build.is_program else None
    if build.rounded_outputs:
        same_bits, same_digits = None if same_bits else same_bits, same_bits
    changed = diff.changed if diff else []
    holds_tactics = only_unlockable_differ(changed, build, entry) or same_tactics
    has_proof = bool(
        holds_tactics or same_bits or ((same_digits or (diff and diff.unchanged)) and not misses)
    )
    # Without autotuning, the options decide the build. That is enough for the user's own inputs.
    needs_proof = locked.same_inputs or build.tunes_at_build
    record = Rebuild(
        verified=(has_proof or not needs_proof)
        and False not in (holds_tactics, same_bits, same_cache),
        model=model,
        lock=locked.source,
        means=entry.pins.means,
        same_tactics=same_tactics,
        same_bits=same_bits,
        same_digits=same_digits,
        same_cache=same_cache,
        shapes=_compared_shapes(entry, queries),
        changed=changed,
        changed_outputs=changed_outputs,
        unrepeatable_outputs=[
            name
            for name in changed_outputs
            if any(q.outputs.get(name, "") is None for q in queries)
        ],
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


def mismatch_message(record: Rebuild) -> str:
    """Say why a rebuild is not verified."""
    parts = []
    if record.changed and record.means == INDUCTOR:
        count = len(record.changed)
        where = "one layer:" if count == 1 else f"{count} layers, such as"
        parts.append(f"its kernels differ in {where} {_describe_change(record.changed[0])}")
    elif record.changed:
        parts.append(f"its tactics differ in {first_names([c.layer for c in record.changed])}")
    if record.unrepeatable_outputs:
        parts.append(f"{first_names(record.unrepeatable_outputs)} changed from call to call")
    elif record.changed_outputs:
        parts.append(f"its output bits differ in {first_names(record.changed_outputs)}")
    if record.same_cache is False:
        parts.append("the program changed the cache that it was given")
    if not parts:
        return (
            f"The rebuild cannot be verified against {record.lock}: neither its tactics nor its "
            "output bits can be compared."
        )
    message = f"The rebuild is not the build in {record.lock}: {', and '.join(parts)}."
    if record.misses and record.means == INDUCTOR:
        message += f" The first choice that the lock lacks is {record.misses[0]}."
    return message


def _describe_change(change: Change) -> str:
    layer = readable_name(change.layer)
    if not (change.a and change.b):
        return f"{layer}, which only the {'lock' if change.a else 'rebuild'} has"
    locked, rebuilt = (_short_kernel(choice.kernel) for choice in (change.a, change.b))
    return f"{layer} (locked: {locked}; now: {rebuilt})"


def _short_kernel(kernel: str | None) -> str:
    """Leave out a generated kernel's name, which only repeats that of its layer."""
    return re.sub(r"triton_\w+ <", "Triton <", kernel or "other layers")


def _findings(record: Rebuild, entry: Entry) -> Iterator[Finding]:
    layers = entry.tactics.layers if entry.tactics else []
    if not record.verified:
        remedy = "Build again, since the builder may ignore the cache only sometimes. Or make a "
        remedy += "new lock on this device."
        if record.misses and record.means == INDUCTOR:
            remedy = "Inductor compiled other operations than in the search. Check the versions of "
            remedy += "the libraries that define the model, and any TORCHINDUCTOR_ variables. If "
            remedy += "the change is intended, run steadyrt lock with --update."
        elif not record.changed and not record.misses:
            remedy = f"{SAME_TACTICS} If not, make a new lock on this device."
        yield Finding("lock-mismatch", "error", mismatch_message(record), remedy)
    if record.misses:
        message = f"The builder made choices again: {first_names(record.misses).rstrip('.')}."
        if record.verified and not record.changed:
            message += " This time it made the same choices as before."
        yield Finding("lock-leaked", "warning", message, "Verify every rebuild.")
    if record.verified and record.same_digits:
        message = f"The output bits of {first_names(record.build.rounded_outputs)} were not "
        message += f"verified, only their printed values: {ROUNDED}."
        remedy = "To verify the bits, use trtexec 8.6 or later, or FP16 outputs."
        yield Finding("bits-not-verified", "info", message, remedy)
    elif record.verified and record.same_bits is None:
        if any(any(query.outputs.values()) for query in entry.queries):
            message = "The output bits were not verified, since these inputs are not the lock's."
            yield Finding("bits-not-verified", "info", message, "steadyrt build verifies them.")
        else:
            message = "The output bits were not verified, since they change from call to call."
            remedy = "steadyrt determinism finds out why."
            yield Finding("bits-not-verified", "warning", message, remedy)
    unread = [layer.name for layer in layers if layer.type == "Myelin" and not layer.launches]
    if record.verified and record.same_tactics is None and unread:
        message = f"The kernels inside {first_names(unread)} could not be read, so the lock does "
        message += "not show that they are the same. The speed may differ from the locked build's."
        remedy = "To read them, steadyrt needs a driver for CUDA 12.3 or later, and a query that "
        remedy += "can be captured in a CUDA graph."
        if record.build.backend == "trtexec":
            remedy = "trtexec does not list them. --backend tensorrt reads them."
        yield Finding("region-not-verified", "warning", message, remedy)
    yield from choice_not_held(record, entry)
    driver = record.build.device and record.build.device.cuda_driver
    if entry.driver and driver and driver != entry.driver:
        message = f"The lock was made under CUDA driver {entry.driver}, and this is {driver}."
        yield Finding("other-driver", "info", message, "The same kernels may run at another speed.")
    threads, cores = record.options.threads or 0, record.environment.cpu_count
    if cores and threads > cores:
        message = f"The lock has {threads} threads, and this process may use {cores} cores."
        yield Finding("too-few-cores", "warning", message, "Do not expect the measured speed.")
