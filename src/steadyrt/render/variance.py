"""The variation of rebuilds as text."""

from collections.abc import Iterable, Sequence
from statistics import fmean, median

from steadyrt.analysis.variance.across_devices import by_device, by_kind
from steadyrt.records.figures import Estimate
from steadyrt.records.options import spelled
from steadyrt.records.sampling import SampledBuild
from steadyrt.records.variance import Components, Variance
from steadyrt.render.conditions import describe_runtime, short_name
from steadyrt.render.document import (
    Block,
    Column,
    Command,
    Facts,
    Paragraph,
    Section,
    Table,
    Title,
    Topic,
)
from steadyrt.render.fleet import device_times, fleet_title
from steadyrt.render.text import (
    TIME_NAMES,
    counted,
    duration,
    more_in_json,
    percent,
    rounded,
    signed,
    spread,
    supported,
)

_SHOWN_BUILDS, _SHOWN_LAYERS = 16, 5
_EVIDENCE = {"tactics": "tactics", "outputs": "output bits"}


def variance_section(record: Variance, most: int | None) -> Section:
    name = short_name(record.source) if record.stop else record.source
    blocks = [
        Block(Topic.VARIATION, _components(record)),
        Block(Topic.VARIATION, device_times(record)),
        Block(Topic.BUILDS, _builds(record, most or _SHOWN_BUILDS)),
        _layers(record, most or _SHOWN_LAYERS),
        Block(Topic.DETAILS, Facts(_outlook(record)), Command("to keep one", _lock_words(record))),
    ]
    alone = Title(name, describe_runtime(record.builds[0], record.options))
    title = fleet_title(name, [device.place for device in record.devices], alone)
    return Section([title], [_answer(record)], blocks, record.findings, names_sources=True)


def _widest(groups: Iterable[Sequence[float]]) -> str:
    return spread(max(groups, key=lambda times: max(times) / min(times)))


def _answer(record: Variance) -> str:
    builds, parts = record.builds, record.usual_components or record.components
    devices = by_device(builds)
    usual = {place: [b.mean_ms for b in own if not b.odd] for place, own in devices.items()}
    sentences, subject = [], "Builds"
    if odd := [b.mean_ms / median(usual[at]) for at, own in devices.items() for b in own if b.odd]:
        sentences.append(
            f"{len(odd)} of {len(builds)} builds "
            f"{'is odd, at' if len(odd) == 1 else 'are odd, at up to'} "
            f"{max(odd):.2f} times the usual time."
        )
        subject = "The other builds"
    subject += " on one device" * (len(devices) > 1)
    widest = _widest(usual.values())
    if parts.build and not parts.process:
        sentences.append(f"{subject}, each in its one process, differ by up to {widest}.")
    elif parts.build and parts.build.low:
        sentences.append(f"{subject} differ by up to {widest}.")
    elif parts.build:
        sentences.append(f"{subject} differ by no more than their processes can explain.")
    if parts.machine:
        kinds = ([fmean(usual[place]) for place in kind] for kind in by_kind(devices))
        doubt = "" if parts.machine.low else ", which chance may explain"
        sentences.append(f"Devices of one kind differ by up to {_widest(kinds)}{doubt}.")
    repeated = [[run.mean_ms for run in build.runs] for build in builds if len(build.runs) > 1]
    if repeated:
        sentences.append(f"Runs of one build differ by up to {_widest(repeated)}.")
    if record.variants and len(builds) > 1:
        evidence = " and ".join(_EVIDENCE[kind] for kind in record.variants_told_by)
        if not record.stop and not builds[0].build:
            evidence = evidence.replace("output bits", "printed outputs")
        if any(finding.id == "variants-unknown" for finding in record.findings):
            evidence += ", as far as those show"
        sentences.append(
            f"By their {evidence}, the {len(builds)} builds are "
            f"{'one variant' if record.variants == 1 else f'{record.variants} variants'}."
        )
    return " ".join(sentences) or "One run cannot show how builds or processes differ."


def _components(record: Variance) -> Table:
    counts = sorted({len(build.runs) for build in record.builds})
    each = str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    builds = counted(len(record.builds), "build")

    def build_row(parts: Components, label: str, note: str) -> list[list[str]]:
        if parts.process:
            return _row(label, parts.build, note)
        return _row(f"{label} and process", parts.build_and_process, note)

    alike = sum(len(kind) for kind in by_kind(by_device(record.builds)) if len(kind) > 1)
    rows = _row("machine", record.components.machine, counted(alike, "device"))
    rows += build_row(record.components, "build", builds)
    if usual := record.usual_components:
        rows += build_row(usual, "usual build", "without the odd")
    rows += _row("process", record.components.process, f"{each} a build")
    rows += _row("query", record.components.query, "")
    sd = Column("sd", "number"), Column("95% interval")
    return Table([Column("source of variation"), *sd, Column()], rows)


def _row(label: str, sd: Estimate | None, note: str) -> list[list[str]]:
    if sd is None:
        return []
    interval = "unknown"
    if sd.low is not None and sd.high is not None:
        interval = f"{percent(sd.low / 100)[:-1]} to {percent(sd.high / 100)}"
    return [[label, percent(sd.value / 100), interval, note]]


def _builds(record: Variance, most: int) -> Table | None:
    """A build is held only against the others of its device."""
    devices, rows = by_device(record.builds), list[list[str]]()
    if len(record.builds) == len(devices):
        return None
    for place, own in devices.items():
        rows += [[f"{place.name}:"]] * (len(devices) > 1)
        rows += _ranked(record, own, max(most // len(devices), 2))
    figures = (
        Column(name, "number") for name in (TIME_NAMES[record.metric], "", "variant", "engine")
    )
    flagged = [index for index, row in enumerate(rows) if row[1:] and row[-1]]
    return Table([Column(kind="name"), *figures, Column()], rows, flagged)


def _ranked(record: Variance, builds: Sequence[SampledBuild], most: int) -> list[list[str]]:
    ranked = sorted(builds, key=lambda build: build.mean_ms)
    sized = len({build.engine_bytes for build in record.builds}) > 1
    rows = [
        [
            build.name,
            f"{rounded(build.mean_ms, 4)} ms",
            f"+{percent(build.mean_ms / ranked[0].mean_ms - 1)}" * (build is not ranked[0]),
            str(build.variant) if record.variants else "",
            _mib(build.engine_bytes) * sized,
            "odd" * build.odd,
        ]
        for build in ranked
    ]
    if (hidden := len(ranked) - most // 2 * 2) > 1:
        rows[most // 2 : most // 2 + hidden] = [[more_in_json(hidden)]]
    return rows


def _layers(record: Variance, most: int) -> Block:
    varying = record.varying_layers
    if not varying:
        hidden = (record.variants or 0) > 1 and record.layers is not None
        text = "The variants differ in their outputs, but in no known tactic."
        return Block(Topic.TACTICS, Paragraph(text * hidden))
    gap_ms = _variant_ms(record.builds, record.variants) - _variant_ms(record.builds, 1)
    text = f"Variants differ in {counted(len(varying), 'place')}, among {record.layers:,} layers."
    if any(layer.delta_ms is not None for layer in varying):
        text += f" The slowest takes {rounded(gap_ms, 2)} ms more than the fastest; by layer:"
    rows = [
        [one.layer, ", ".join(one.kinds), f"{signed(one.delta_ms, 2)} ms" if one.delta_ms else ""]
        for one in varying[:most]
    ]
    if more := varying[most:]:
        rows.append([more_in_json(len(more))])
    columns = Column("layer", "name"), Column("differs in", "name"), Column("adds", "number")
    return Block(Topic.TACTICS, Paragraph(text), Table(columns, rows))


def _variant_ms(builds: Sequence[SampledBuild], variant: int | None) -> float:
    return fmean(build.mean_ms for build in builds if build.variant == variant)


def _outlook(record: Variance) -> list[tuple[str, str]]:
    return [
        ("mean", _mean(record.mean_ms) if record.mean_ms else ""),
        ("engine", _sizes([build.engine_bytes for build in record.builds])),
        ("memory", _sizes([build.memory_bytes for build in record.builds])),
        ("next build", _next_build(record)),
        ("resolution", _resolution(record)),
        ("plan", _plan(record)),
    ]


def _mean(time_ms: Estimate) -> str:
    value, interval = supported(time_ms)
    return f"{value} ms" + f" ({interval})" * (time_ms.low is not None)


def _lock_words(record: Variance) -> list[str]:
    build, options = record.builds[0].build, record.options
    if not (build and options) or build.tunes_at_load or build.lock:
        return []
    if (record.variants or 0) <= len(by_kind(by_device(record.builds))):
        return []
    given = spelled(options.given_values())
    return ["steadyrt", "lock", record.source, "--lock", "model.lock", *given]


def _mib(size: int | None) -> str:
    return "" if size is None else f"{rounded(size / 2**20, 4)} MiB"


def _sizes(sizes: Sequence[int | None]) -> str:
    known = [size for size in sizes if size]
    if not known:
        return ""
    if min(known) == max(known):
        return _mib(known[0]) + f" in {'all' if known == sizes else len(known)} builds" * (
            len(known) > 1
        )
    return f"{_mib(min(known))[:-4]} to {_mib(max(known))}, {spread(known)} apart"


def _next_build(record: Variance) -> str:
    expected, odd = record.next_build_ms, record.odd_share
    if not (expected and odd and odd.high):
        return ""
    interval = supported(expected)[1]
    text = f"should measure {interval} ms"
    if interval == "no spread":
        text = "should measure the same"
    if odd.value:
        return f"{text}, unless it is odd"
    build = record.builds[0].build
    if build and not (build.tunes_at_build or build.tunes_at_load):
        return f"{text}; this builder does not time its kernels"
    count = len(record.builds)
    return f"{text}; after {count} builds, up to {odd.high:.0%} of rebuilds may still be odd"


def _resolution(record: Variance) -> str:
    if record.resolution_percent is None:
        return ""
    limit = percent(record.resolution_percent / 100)
    text = f"one build and one run a side cannot show a difference under {limit}"
    return text + ", and an odd build can feign a larger one" * bool(record.usual_components)


def _plan(record: Variance) -> str:
    if not (plan := record.plan):
        return ""
    whose = "the usual builds'" if record.usual_components else "the"
    text = f"{whose} mean to ±{plan.precision * 100:g}% takes {counted(plan.builds, 'build')} with "
    text += counted(plan.runs, "run") + " each" * (plan.builds > 1)
    return text + (f", about {duration(plan.time_s * 1e3)}" if plan.time_s else "")
