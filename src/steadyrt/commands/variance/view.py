"""Shows the result of `variance` as text and tables."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import fmean, median

from steadyrt.analysis.run_findings import MIN_DRIFT, describe_unseen_share
from steadyrt.analysis.sampling.builds import by_device, by_kind, size_of
from steadyrt.analysis.sampling.run_means import runs_of
from steadyrt.commands.variance import variants
from steadyrt.commands.variance.findings import variant_criteria
from steadyrt.records.figures import Estimate
from steadyrt.records.options import spelled
from steadyrt.records.sampling import SampledBuild, Tail
from steadyrt.records.variance import Components, Variance, VaryingLayer
from steadyrt.render import conditions, fleet, origins
from steadyrt.render.document import (
    Block,
    Facts,
    Heading,
    Section,
    ShellCommand,
    Table,
    Title,
    Topic,
)
from steadyrt.render.numbers import (
    TIME_NAMES,
    duration,
    format_estimate,
    percent,
    rounded,
    signed,
    spread,
    time_and_margin,
    whole_range,
    with_interval,
)
from steadyrt.render.sizes import size_text, sizes_text
from steadyrt.render.text import counted, more_in_json, queries
from steadyrt.render.traces import Trace, build_traces

_SHOWN_BUILDS, _SHOWN_LAYERS, _SHOWN_VARIANTS = 16, 5, 4
_REPEATED_FLAGS = (
    *("--inputs", "--metric", "--devices", "--scheduler"),
    *("--column", "--pattern", "--unit", "--decimal"),
)


def sections(record: Variance, most: int | None) -> list[Section]:
    name = conditions.short_name(record.source) if record.stop else record.source
    blocks = [
        Block(Topic.VARIATION, _components(record)),
        Block(Topic.VARIATION, _devices(record)),
        Block(Topic.BUILDS, _builds(record, most or _SHOWN_BUILDS)),
        _layers(record, most or _SHOWN_LAYERS),
        Block(Topic.DETAILS, _details(record), ShellCommand("to keep one", _lock_words(record))),
    ]
    one_device = Title(name, conditions.describe_runtime(record.builds[0], record.options))
    title = fleet.fleet_title(name, [device.place for device in record.devices], one_device)
    return [Section([title], [_answer(record)], blocks, record.findings, names_sources=True)]


def _widest(groups: Iterable[Sequence[float]]) -> str:
    return spread(max(groups, key=lambda times: max(times) / min(times)))


def _answer(record: Variance) -> str:
    builds, parts = record.builds, record.usual_components or record.components
    devices = by_device(builds)
    usual = {place: [b.mean_ms for b in own if not b.odd] for place, own in devices.items()}
    first = builds[0].build
    # Without a cache, it is not known whether a program builds at all.
    sentences, subject = (
        [],
        "Starts" if first and first.is_program and first.tunes_at_load else "Builds",
    )
    factors = [b.mean_ms / median(usual[at]) for at, own in devices.items() for b in own if b.odd]
    if factors:
        verb = "is an outlier, at" if len(factors) == 1 else "are outliers, at up to"
        factor = f"{max(factors):.2f} times the usual time"
        sentences.append(f"{len(factors)} of {len(builds)} builds {verb} {factor}.")
        subject = "The other builds"
    if len(devices) > 1:
        subject += " on one device"
    widest = _widest(usual.values())
    if parts.build and not parts.process:
        sentences.append(f"{subject}, with one run each, differ by up to {widest}.")
    elif parts.build and parts.build.low:
        sentences.append(f"{subject} differ by up to {widest}.")
    elif parts.build:
        sentences.append(f"{subject} differ by no more than the variation between runs explains.")
    if parts.machine:
        kinds = ([fmean(usual[place]) for place in kind] for kind in by_kind(builds))
        doubt = "" if parts.machine.low else ", which chance may explain"
        sentences.append(f"Devices of one kind differ by up to {_widest(kinds)}{doubt}.")
    repeated = [[run.mean_ms for run in build.runs] for build in builds if len(build.runs) > 1]
    if repeated:
        doubt = _explained_by(record, parts)
        sentences.append(f"Runs of one build differ by up to {_widest(repeated)}{doubt}.")
    if record.variants and len(builds) > 1:
        count = "one variant" if record.variants == 1 else f"{record.variants} variants"
        if any(finding.id == "variants-unknown" for finding in record.findings):
            count = f"at least {count}"
        criteria = variant_criteria(record)
        sentences.append(f"By their {criteria}, the {len(builds)} builds are {count}.")
    return " ".join(sentences) or "One run cannot show how builds or processes differ."


def _explained_by(record: Variance, parts: Components) -> str:
    if record.drift and record.drift > MIN_DRIFT:
        return f", while the machine drifted by {percent(record.drift)}"
    if not parts.process or parts.process.low:
        return ""
    if record.slow_change_percent:
        return ", which slow changes of speed can explain"
    return ", which the noise of their queries can explain"


def _components(record: Variance) -> Table:
    counts = sorted({len(build.runs) for build in record.builds})
    each = str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    parts = record.components
    devices = sum(len(kind) for kind in by_kind(record.builds) if len(kind) > 1)
    levels = [
        ("machine", parts.machine, counted(devices, "device")),
        (*build_level("build", parts), counted(len(record.builds), "build")),
        (*build_level("usual build", record.usual_components), "without outliers"),
        ("process", parts.process, f"{each} per build"),
        ("query", parts.query, ""),
    ]
    rows = [[name, percent(sd.value / 100), _interval(sd), note] for name, sd, note in levels if sd]
    figures = Heading("sd", "number"), Heading("95% interval")
    return Table([Heading("source of variation"), *figures, Heading()], rows)


def build_level(name: str, parts: Components | None) -> tuple[str, Estimate | None]:
    if parts and not parts.process:
        return f"{name} and process", parts.build_and_process
    return name, parts.build if parts else None


def _interval(sd: Estimate) -> str:
    if sd.low is None or sd.high is None:
        return "unknown"
    return f"{percent(sd.low / 100)[:-1]} to {percent(sd.high / 100)}"


def _builds(record: Variance, most: int) -> Table | None:
    """Return the builds of each device, from the fastest to the slowest."""
    devices, rows = by_device(record.builds), list[list[str]]()
    if len(record.builds) == len(devices):
        return None
    for place, own in devices.items():
        if len(devices) > 1:
            rows.append([f"{place.name}:"])
        rows += _ranked(record, own, max(most // len(devices), 2))
    figures = Heading.numbers(TIME_NAMES[record.metric], "", "variant", "outputs", "engine")
    flagged = [index for index, row in enumerate(rows) if row[1:] and row[-1]]
    return Table([Heading(kind="name"), *figures, Heading()], rows, flagged)


def _ranked(record: Variance, builds: Sequence[SampledBuild], most: int) -> list[list[str]]:
    ranked = sorted(builds, key=lambda build: build.mean_ms)
    sizes_differ = len({size_of(build, "engine") for build in record.builds}) > 1
    outputs = _distinct_outputs(record)
    rows = [
        [
            build.name,
            f"{rounded(build.mean_ms, 4)} ms",
            "" if build is ranked[0] else f"+{percent(build.mean_ms / ranked[0].mean_ms - 1)}",
            str(build.variant) if record.variants else "",
            str(outputs.index(build.outputs_sha256) + 1) if len(outputs) > 1 else "",
            size_text(size_of(build, "engine")) if sizes_differ else "",
            "outlier" if build.odd else "",
        ]
        for build in ranked
    ]
    if (hidden := len(ranked) - most // 2 * 2) > 1:
        rows[most // 2 : most // 2 + hidden] = [[more_in_json(hidden)]]
    return rows


def _distinct_outputs(record: Variance) -> list[str | None]:
    """Return the different digests of outputs, in the order of the variants."""
    if not all(build.outputs_sha256 for build in record.builds):
        return []
    ranked = sorted(record.builds, key=lambda build: build.variant or 0)
    return list(dict.fromkeys(build.outputs_sha256 for build in ranked))


def _outputs(record: Variance) -> str:
    count, builds = len(_distinct_outputs(record)), len(record.builds)
    if not count or builds < 2:
        return ""
    printed = variants.are_outputs_printed(record.builds)
    text = f"{count} different results from {builds} builds"
    if count == 1:
        text = "the same printed values in all builds" if printed else "bit-exact in all builds"
    if printed and count < builds:
        text += ". trtexec prints six digits, so FP32 values that look equal can differ in bits."
    return text


def _layers(record: Variance, most: int) -> Block:
    varying = record.varying_layers
    if not varying:
        differ = (record.variants or 0) > 1 and record.layers is not None
        text = "The variants differ in their outputs, but in no known tactic."
        return Block(Topic.TACTICS, text if differ else "")
    text = f"Variants differ in {counted(len(varying), 'place')}, among {record.layers:,} layers."
    listings = (build.layers.layers for build in record.builds if build.layers)
    if unlisted := max((sum(x.has_unknown_kernels for x in own) for own in listings), default=0):
        text += f" The kernels of {counted(unlisted, 'layer')} are not listed, and may differ."
    on_one_device = len(by_device(record.builds)) == 1
    gap_ms = variants.variant_gap_ms(record.builds, record.components) if on_one_device else None
    if gap_ms:
        text += f" The slowest takes {rounded(gap_ms, 2)} ms more than the fastest"
        text += "; by layer:" if any(layer.delta_ms for layer in varying) else "."
    elif on_one_device:
        text += " No variant is shown to be slower than another."
    rows = []
    for layer in varying:
        added = f"{signed(layer.delta_ms, 2)} ms" if gap_ms and layer.delta_ms else ""
        rows.append([layer.layer, _differs_in(record, layer), _numbers(layer.variants), added])
    names = Heading("layer", "name"), Heading("differs in", "name"), Heading("in variants")
    return Block(Topic.TACTICS, text, Table([*names, Heading("adds", "number")], rows).first(most))


def _differs_in(record: Variance, layer: VaryingLayer) -> str:
    counts, total = variants.differing_kernels(record.builds, layer.layer)
    tactic = f"{whole_range(min(counts), max(counts))} of {total} kernels" if counts else "tactic"
    return ", ".join(tactic if kind == "tactic" else kind for kind in layer.kinds)


def _numbers(numbers: Sequence[int]) -> str:
    listed = ", ".join(map(str, numbers))
    return f"{len(numbers)} of them" if len(numbers) > _SHOWN_VARIANTS else listed


def _details(record: Variance) -> Facts:
    counts = {"process": len(runs_of(record.builds)), "build": len(record.builds)}
    unseen = (describe_unseen_share(count, kind) for kind, count in counts.items() if count > 1)
    lines = [
        ("mean", with_interval(record.mean_ms, "ms") if record.mean_ms else ""),
        ("tail", _tail(record.tail) if record.tail else ""),
        ("outputs", _outputs(record)),
        ("engine", sizes_text([size_of(build, "engine") for build in record.builds])),
        ("memory", sizes_text([size_of(build, "memory") for build in record.builds])),
        ("next build", _next_build(record)),
        ("not seen", "; ".join(unseen)),
        ("resolution", _resolution(record)),
        ("plan", _plan(record)),
        origins.builds_read_line(record.builds),
    ]
    return Facts(lines)


def _tail(tail: Tail) -> str:
    figures = {"p95": tail.p95_ms, "p99": tail.p99_ms, "max": tail.max_ms}
    listed = ", ".join(f"{name} {rounded(ms)} ms" for name, ms in figures.items() if ms)
    return f"{listed}, of {queries(tail.queries)}"


def _lock_words(record: Variance) -> list[str]:
    """Return the command that locks the best variant, if there are several to choose from."""
    build, options = record.builds[0].build, record.options
    if not (build and options) or build.tunes_at_load or build.lock:
        return []
    if build.is_program and not build.tunes_at_build:
        return []
    if (record.variants or 0) <= len(by_kind(record.builds)):
        return []
    given = spelled(options.given_values())
    if record.command:
        given += _flags_among(record.command, _REPEATED_FLAGS)
    elif record.call and "inputs=" in record.call:
        # Without those inputs the command would lock another workload.
        return []
    return ["steadyrt", "lock", record.source, "--lock", "model.lock", *given]


def _flags_among(words: list[str], flags: Sequence[str]) -> list[str]:
    """Return these flags with their values, as they were typed."""
    return [
        word
        for before, word in pairwise(words)
        if before in flags or word.partition("=")[0] in flags
    ]


def _next_build(record: Variance) -> str:
    expected, outliers = record.next_build_ms, record.odd_share
    if not (expected and outliers and outliers.high):
        return ""
    interval = format_estimate(expected)[1]
    text = f"should measure {interval} ms"
    if interval == "no spread":
        text = "should measure the same"
    if outliers.value:
        return f"{text}, unless it is an outlier"
    if not variants.may_autotune(record.builds[:1]):
        return f"{text}; this builder does not time its kernels"
    return f"{text}, unless it is of a kind that was not seen"


def _resolution(record: Variance) -> str:
    if record.resolution_percent is None:
        return ""
    limit = percent(record.resolution_percent / 100)
    text = f"with one build and one run of each model, a difference under {limit} cannot be shown"
    return f"{text}, and an outlier can cause a larger one" if record.usual_components else text


def _plan(record: Variance) -> str:
    if not (plan := record.plan):
        return ""
    mean = "the mean without outliers" if record.usual_components else "the mean"
    text = f"measuring {mean} to ±{plan.precision * 100:g}% takes {counted(plan.builds, 'build')} "
    text += f"with {counted(plan.runs, 'run')}" + (" each" if plan.builds > 1 else "")
    return text + (f", about {duration(plan.time_s * 1e3)}" if plan.time_s else "")


def _devices(record: Variance) -> Table | None:
    rows = []
    for device in record.devices:
        builds, sd = sum(b.place == device.place for b in record.builds), device.components.build
        time = time_and_margin(device.mean_ms)
        rows.append((device.place, [time, str(builds), percent(sd.value / 100) if sd else ""]))
    return fleet.table_by_kind(
        Heading.numbers(TIME_NAMES[record.metric], "builds", "build sd"), rows
    )


def traces(record: Variance) -> list[Trace | None]:
    return build_traces(record.builds)


def machines(record: Variance) -> fleet.Machines:
    return [(device.place, device.environment) for device in record.devices]
