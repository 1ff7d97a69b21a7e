"""The variation of rebuilds as text."""

from collections.abc import Sequence
from statistics import fmean, median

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
from steadyrt.render.text import (
    TIME_NAMES,
    counted,
    duration,
    percent,
    rounded,
    spread,
    supported,
)

_SHOWN_BUILDS, _SHOWN_LAYERS = 16, 5
_EVIDENCE = {"tactics": "tactics", "outputs": "output bits"}


def variance_section(record: Variance, most: int | None) -> Section:
    name = short_name(record.source) if record.stop else record.source
    blocks = [
        Block(Topic.VARIATION, _components(record)),
        Block(Topic.BUILDS, _builds(record, most or _SHOWN_BUILDS)),
        _layers(record, most or _SHOWN_LAYERS),
        Block(Topic.DETAILS, Facts(_outlook(record)), Command("to keep one", _lock_words(record))),
    ]
    title = Title(name, describe_runtime(record.builds[0], record.options))
    return Section([title], [_answer(record)], blocks, record.findings, names_sources=True)


def _answer(record: Variance) -> str:
    builds, parts = record.builds, record.usual_components or record.components
    usual = [build.mean_ms for build in builds if not build.odd]
    sentences, subject = [], "Builds"
    if odd := len(builds) - len(usual):
        worst = max(build.mean_ms for build in builds if build.odd) / median(usual)
        sentences.append(
            f"{odd} of {len(builds)} builds {'is odd, at' if odd == 1 else 'are odd, at up to'} "
            f"{worst:.2f} times the usual time."
        )
        subject = "The other builds"
    if parts.build and not parts.process:
        sentences.append(f"{subject}, each in its one process, differ by up to {spread(usual)}.")
    elif parts.build and parts.build.low:
        sentences.append(f"{subject} differ by up to {spread(usual)}.")
    elif parts.build:
        sentences.append(f"{subject} differ by no more than their processes can explain.")
    repeated = [[run.mean_ms for run in build.runs] for build in builds if len(build.runs) > 1]
    if repeated:
        widest = max(repeated, key=lambda times: max(times) / min(times))
        sentences.append(f"Runs of one build differ by up to {spread(widest)}.")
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

    rows = build_row(record.components, "build", builds)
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
    ranked = sorted(record.builds, key=lambda build: build.mean_ms)
    if len(ranked) < 2:
        return None
    sized = len({build.engine_bytes for build in ranked}) > 1

    def row(build: SampledBuild) -> list[str]:
        return [
            build.name,
            f"{rounded(build.mean_ms, 4)} ms",
            f"+{percent(build.mean_ms / ranked[0].mean_ms - 1)}" * (build is not ranked[0]),
            str(build.variant) if record.variants else "",
            _mib(build.engine_bytes) * sized,
            "odd" * build.odd,
        ]

    rows, odd = list(map(row, ranked)), [build.odd for build in ranked]
    if (hidden := len(ranked) - most // 2 * 2) > 1:
        middle = slice(most // 2, most // 2 + hidden)
        rows[middle], odd[middle] = [[f"{hidden} more are in --json"]], [False]
    figures = (
        Column(name, "number") for name in (TIME_NAMES[record.metric], "", "variant", "engine")
    )
    flagged = [index for index, is_odd in enumerate(odd) if is_odd]
    return Table([Column(kind="name"), *figures, Column()], rows, flagged)


def _layers(record: Variance, most: int) -> Block:
    varying = record.varying_layers
    if not varying:
        hidden = (record.variants or 0) > 1 and "tactics" in record.variants_told_by
        text = "The variants differ in their outputs, but in no known tactic."
        return Block(Topic.TACTICS, Paragraph(text * hidden))
    gap_ms = _variant_ms(record.builds, record.variants) - _variant_ms(record.builds, 1)
    text = f"Variants differ in {counted(len(varying), 'place')}, among {record.layers:,} layers."
    if any(layer.delta_ms is not None for layer in varying):
        text += f" The slowest takes {rounded(gap_ms, 2)} ms more than the fastest; by layer:"
    rows = [
        [layer.layer, ", ".join(layer.kinds), f"{layer.delta_ms:+.2g} ms" if layer.delta_ms else ""]
        for layer in varying[:most]
    ]
    if more := varying[most:]:
        rows.append([f"{len(more):,} more are in --json"])
    columns = Column("layer", "name"), Column("differs in", "name"), Column("adds", "number")
    return Block(Topic.TACTICS, Paragraph(text), Table(columns, rows))


def _variant_ms(builds: Sequence[SampledBuild], variant: int | None) -> float:
    return fmean(build.mean_ms for build in builds if build.variant == variant)


def _outlook(record: Variance) -> list[tuple[str, str]]:
    value, interval = supported(record.mean_ms)
    return [
        ("mean", f"{value} ms" + f" ({interval})" * (record.mean_ms.low is not None)),
        ("engine", _sizes([build.engine_bytes for build in record.builds])),
        ("memory", _sizes([build.memory_bytes for build in record.builds])),
        ("next build", _next_build(record)),
        ("resolution", _resolution(record)),
        ("plan", _plan(record)),
    ]


def _lock_words(record: Variance) -> list[str]:
    build, options = record.builds[0].build, record.options
    if not (build and options) or build.tunes_at_load or build.lock or (record.variants or 0) < 2:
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
