"""What a user's files hold, as text. Each finding stands under what it is about."""

from collections import defaultdict

from steadyrt.analysis.diff.layer_names import is_reformat
from steadyrt.analysis.files.clock_logs import BUSY_PERCENT
from steadyrt.commands.explain.guide import guide_section
from steadyrt.commands.explain.run_view import headline, run_section
from steadyrt.commands.explain.summary_view import as_stated, summary_section
from steadyrt.formats.builds.vocabulary import count_precisions
from steadyrt.records.clock_log import ClockLog
from steadyrt.records.explanation import Definition, Explanation
from steadyrt.records.file_run import FileRun
from steadyrt.records.layers import Layers, Profile
from steadyrt.render.conditions import describe_gpu, describe_precisions
from steadyrt.render.document import Block, Column, Facts, Section, Table, Title, Topic
from steadyrt.render.layer_table import SLOWEST_LAYERS, layer_table
from steadyrt.render.origin import origin_lines
from steadyrt.render.text import counted, queries, rounded
from steadyrt.render.traces import Trace, read_trace


def sections(record: Explanation, most: int | None) -> list[Section]:
    groups = _grouped(record.runs)
    subjects: list[tuple[list[str], Section]] = [
        *map(_runs, groups),
        *(([log.source], _clock_log(log)) for log in record.telemetry),
        *(([profile.source], _profile(profile, most)) for profile in record.profiles),
        *(([build.source], _build(build)) for build in record.builds),
    ]
    parts = *(runs[0] for runs in groups), *record.telemetry, *record.profiles, *record.builds
    for part, (_, section) in zip(parts, subjects, strict=True):
        section.subject = part
    shown = {source for sources, _ in subjects for source in sources}
    by_source = defaultdict(list)
    for finding in record.findings:
        by_source[finding.source if finding.source in shown else None].append(finding)

    overview = Block(Topic.FIGURES, _overview([runs[0] for runs in groups if len(runs) == 1]))
    sections = [Section(blocks=[overview], findings=by_source.pop(None, []), names_sources=True)]
    for sources, section in subjects:
        section.findings = [finding for name in sources for finding in by_source.pop(name, [])]
        sections.append(section)
    of_trtexec = [run for run in record.runs if headline(run) and {"log", "times"} & {*run.formats}]
    if of_trtexec:
        fullest = max(of_trtexec, key=lambda run: (bool(run.rows), len(run.formats)))
        sections.append(guide_section(fullest))
    return sections + list(map(_definition, record.definitions))


def _grouped(runs: list[FileRun]) -> list[list[FileRun]]:
    """One file's summaries share a section. Any other run has its own."""
    groups = defaultdict(list)
    for index, run in enumerate(runs):
        groups[run.files[0] if run.is_summary and run.files else index].append(run)
    return list(groups.values())


def _runs(runs: list[FileRun]) -> tuple[list[str], Section]:
    """Return the sources that a section is about, and the section."""
    section = summary_section(runs) if runs[0].is_summary else run_section(runs[0])
    section.names_sources = len(runs) > 1
    # A run's first files are those that its figures come from: one for each of its formats.
    return [name for run in runs for name in (run.source, *run.files[: len(run.formats)])], section


def _overview(runs: list[FileRun]) -> Table | None:
    if len(runs) < 2:
        return None
    rows = []
    for run in runs:
        main = headline(run)
        rate = run.throughput_qps and run.throughput_qps / (run.setup.implicit_batch or 1)
        mean, steady, qps = (
            (as_stated(value) if run.is_summary else rounded(value, 4)) if value else "-"
            for value in (main[1] if main else None, run.steady_state.mean_ms, rate)
        )
        rows.append([run.source, "failed" if run.status == "failed" else mean, steady, qps])
    figures = (Column(heading, "number") for heading in ("mean ms", "steady ms", "queries/s"))
    failed = [row for row, run in enumerate(runs) if run.status == "failed"]
    return Table([Column("run", "name"), *figures], rows, failed)


def _clock_log(log: ClockLog) -> Section:
    overall = counted(log.samples, "reading")
    if log.gpu_mhz:
        overall += f", clock {log.gpu_mhz.min:.0f} to {log.gpu_mhz.max:.0f} MHz"
    busy = ""
    if log.busy:
        busy = f"{counted(log.busy_samples or 0, 'reading')} at {BUSY_PERCENT}% load or more"
        busy += f": {state}" if (state := describe_gpu([log.busy])) else ""
    lines = [("while busy", busy), ("overall", overall), ("lined up", ", ".join(log.lined_up_with))]
    lines.append(("columns", ", ".join(log.columns)))
    return Section(
        [Title(log.source, [log.format, log.device])], blocks=[Block(Topic.CLOCKS, Facts(lines))]
    )


def _profile(profile: Profile, most: int | None) -> Section:
    titles = [Title(profile.source, ["profile"])]
    if not (total_ms := sum(layer.average_ms for layer in profile.layers)):
        return Section(titles)
    verb = "takes" if len(profile.layers) == 1 else "take"
    text = f"{counted(len(profile.layers), profile.kind)} {verb} {rounded(total_ms, 4)} ms"
    if profile.kind == "kernel":
        text += " in the whole trace. Each time is that of all the kernel's launches."
    else:
        text += f", averaged over {queries(profile.iterations)}." if profile.iterations else "."
    copies = [layer for layer in profile.layers if is_reformat(layer.name)]
    if profile.kind == "layer" and (copies_ms := sum(layer.average_ms for layer in copies)):
        text += f" Reformats take {copies_ms / total_ms:.1%} of that."
    table = layer_table(profile, most or SLOWEST_LAYERS)
    return Section(
        titles,
        [text],
        [Block(Topic.LAYERS, table), Block(Topic.DETAILS, Facts(origin_lines(profile)))],
    )


def _build(build: Layers) -> Section:
    text = counted(len(build.layers), "layer")
    if precisions := describe_precisions(count_precisions(build.layers)):
        text += f"; by precision, without copies: {precisions}"
    if build.detailed:
        text += ". steadyrt diff compares their tactics with another build's."
        if hidden := sum(layer.has_unknown_kernels for layer in build.layers):
            text += f" The file does not list the kernels of {counted(hidden, 'layer')}."
    else:
        text += ", by name only. For their tactics, build with --profilingVerbosity=detailed."
    return Section([Title(build.source, ["engine"])], [text])


def _definition(entry: Definition) -> Section:
    versions = (("version", f"{versions}: {text}") for versions, text in entry.versions.items())
    lines = [("clock", entry.clock or ""), *versions, ("also", ", ".join(entry.also))]
    return Section([Title(entry.name)], [entry.meaning], [Block(Topic.GUIDE, Facts(lines))])


def traces(record: Explanation) -> list[Trace | None]:
    return [read_trace(run) for run in record.runs if run.rows]
