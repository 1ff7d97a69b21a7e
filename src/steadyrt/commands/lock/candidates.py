"""Builds one candidate, and checks its outputs against the reference."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import structs

from steadyrt._version import __version__
from steadyrt.analysis.diff.layer_changes import diff_builds
from steadyrt.backends.pinning import NAMED_MISSES
from steadyrt.errors import InputError, RunError
from steadyrt.fleet.job_context import JobContext
from steadyrt.formats.builds.layer_info import recorded_layers
from steadyrt.formats.lock_file import MACHINE_OPTIONS
from steadyrt.records.columns import Tensors
from steadyrt.records.lock import Entry, Pins, Target
from steadyrt.records.locking import Candidate
from steadyrt.records.record import now
from steadyrt.runner.building import build_model
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.outputs import BuildOutputs
from steadyrt.runner.snapshot import BuildSnapshot
from steadyrt.runner.targets import plugin_digests
from steadyrt.search.accuracy import AccuracyGate, only_non_finite
from steadyrt.search.grid import OptionSet

CUDNN_AUTOTUNES = (
    "cuDNN times its convolutions in every process, and its choices cannot be read or set. "
    "In PyTorch, drop --cudnn-benchmark and lock --compile max-autotune. In ONNX Runtime, pass "
    "--provider-options cudnn_conv_algo_search=HEURISTIC."
)


class CandidateResult(NamedTuple):
    candidate: Candidate
    """It gets its number when the search adds it."""
    entry: Entry | None = None
    """None if it was rejected."""
    is_autotuned: bool = False
    gate: AccuracyGate | None = None
    """With the reference's outputs, which the other devices then reuse."""
    took_s: float = 0.0


@dataclass
class CandidateBuilder:
    target: Target
    is_grid: bool
    """The search has several sets of options, so it can go on if one cannot be locked."""
    gate: AccuracyGate
    kept: Pins | None = None
    """In an update, the choices to keep wherever they still apply."""

    def build(
        self,
        option_set: OptionSet,
        number: int,
        progress: str,
        job: JobContext,
        pins: Pins | None = None,
        *,
        graph_timing: bool = False,
    ) -> CandidateResult:
        """Build and check a candidate. Leave a new variant in the job's cache, for the race.

        `graph_timing` applies only to Inductor with a CUDA graph.
        """
        candidate = Candidate(number=0, flags=option_set.flags, state="rejected")
        own = {name: getattr(job.request.options, name) for name in MACHINE_OPTIONS}
        options = structs.replace(option_set.options, **own)
        request = job.request._replace(options=options, pinning=True, kernel_cache=job.folder)
        request = request._replace(pins=pins or self.kept, updating=bool(self.kept and not pins))
        candidate.graph_timing = bool(graph_timing and options.compile and options.cuda_graph)
        request = request._replace(graph_timing=candidate.graph_timing)
        status, what = f"building candidate {number}{progress}", f"Candidate {number}"
        with ExitStack() as stack:
            try:
                built = stack.enter_context(
                    build_model(request, lambda _: job.status(status), what)
                )
            except (InputError, RunError) as error:
                if number == 1:
                    raise
                candidate.reject("build", str(error))
                return CandidateResult(candidate)
            build, tunes = built.build, built.build.tunes_at_build
            candidate.build_s = built.cost_s if build.build_s is None else build.build_s
            if reason := _why_not_lockable(built):
                if not self.is_grid:
                    raise InputError(f"This build cannot be locked: {reason}")
                candidate.reject("build", f"It cannot be locked: {reason}")
                return CandidateResult(candidate)
            snapshot = built.result.snapshot
            assert snapshot
            outputs = BuildOutputs(snapshot.outputs, snapshot.precision or "fp32")
            # Limits that suit the user's values may be too strict for generated ones.
            in_range = [] if request.sources else snapshot.range_outputs
            self.check_outputs(candidate, built, outputs, job, in_range)
            candidate.misses = snapshot.pinned.misses[:NAMED_MISSES] if request.updating else []
            entry = None if candidate.reason else self._entry(built)
            if entry and not any(is_same_variant(other, entry, tunes) for other, _ in job.cache):
                job.cache.append((entry, built))
                job.stack.push(stack.pop_all())
        return CandidateResult(candidate, entry, tunes, self.gate, built.cost_s)

    def check_outputs(
        self,
        candidate: Candidate,
        built: BuiltModel,
        outputs: BuildOutputs,
        job: JobContext,
        more: Sequence[tuple[Tensors, Tensors]] = (),
    ) -> None:
        """Reject the candidate unless its outputs for the samples of `built` are right."""
        if reason := only_non_finite(outputs.outputs):
            candidate.reject("outputs", reason)
        elif job.reference:
            found = self.gate.check(built, outputs, job.reference, job.status, job.path_of, more)
            if found.passed is None and not found.differences:
                raise InputError(
                    f"{found.reason} Name a model that the CPU can run with --reference, or lock "
                    "without that check with --no-reference."
                )
            candidate.differences, candidate.accuracy = found.differences, found.size
            candidate.cosine, candidate.score = found.cosine, found.score
            candidate.top_k, candidate.agreement = found.top_k, found.agreement
            moved = [one.top1_share for one in found.differences if one.top1_share is not None]
            candidate.top1_agreement = 1 - max(moved) if moved else None
            if found.reason:
                candidate.reject("accuracy", found.reason)

    def _entry(self, built: BuiltModel) -> Entry:
        build, options, snapshot = built.build, built.request.options, built.result.snapshot
        assert snapshot
        return Entry(
            target=self.target,
            driver=build.device.cuda_driver if build.device else None,
            created=now(),
            steadyrt=__version__,
            options=options.given_values(but=MACHINE_OPTIONS),
            plugins_sha256=plugin_digests(options),
            own_inputs=bool(built.request.sources),
            queries=snapshot.queries,
            in_range=snapshot.in_range,
            probe=snapshot.probe,
            tactics=recorded_layers(build, "the lock"),
            pins=snapshot.pinned.pins,
        )


def is_same_variant(a: Entry, b: Entry, is_autotuned: bool) -> bool:
    if (a.options, a.queries) != (b.options, b.queries):
        return False
    same = diff_builds(a.tactics, b.tactics).identical if a.tactics and b.tactics else None
    return (not is_autotuned or _decisions(a) == _decisions(b)) if same is None else same


def _decisions(entry: Entry) -> Pins:
    return structs.replace(entry.pins, candidates_ms={})


def _why_not_lockable(built: BuiltModel) -> str | None:
    build, snapshot = built.build, built.result.snapshot
    assert snapshot
    if any(finding.id == "int8-uncalibrated" for finding in build.findings):
        return (
            "its INT8 scales are made up, so its outputs are wrong. Pass --calibration-cache, or "
            "a model with Q/DQ nodes."
        )
    repeats = any(any(query.outputs.values()) for query in snapshot.queries)
    if build.is_program:
        return _why_program_is_not_lockable(snapshot, repeats)
    if build.tunes_at_load:
        return CUDNN_AUTOTUNES
    if not (repeats or recorded_layers(build, "")):
        return (
            f"its outputs change from call to call, and {build.library} shows no tactics, so no "
            "rebuild could be verified. steadyrt determinism finds the layer that causes this."
        )
    return None


def _why_program_is_not_lockable(snapshot: BuildSnapshot, repeats: bool) -> str | None:
    protocol = (
        "It has to read STEADYRT_CACHE if that file exists, and write it only if it does not."
    )
    if not snapshot.pinned.pins.timing_cache:
        return f"the program wrote no cache. {protocol}"
    if snapshot.pinned.misses:
        return f"the program changed the cache that it was given. {protocol}"
    if not snapshot.queries[0].outputs:
        return "the program wrote nothing to STEADYRT_OUTPUTS, so no rebuild could be verified."
    if not repeats:
        return (
            "two starts with the same cache gave different outputs. Either the cache does not "
            "decide the build, or the outputs contain something random, or a time."
        )
    return None
