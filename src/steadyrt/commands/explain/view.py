"""Shows what a user's files contain. Each finding is shown with the file that it is about."""

from steadyrt.analysis.diff.layer_matching import is_reformat
from steadyrt.analysis.files.clock_logs import BUSY_PERCENT
from steadyrt.analysis.grouping import group_by
from steadyrt.commands.explain.guide import guide_section
from steadyrt.commands.explain.run_view import main_time, overview, runs_section
from steadyrt.formats.builds.vocabulary import count_precisions
from steadyrt.records.explanation import Definition, Explanation
from steadyrt.records.file_run import ClockLog, FileRun
from steadyrt.records.layers import Layers, Profile
from steadyrt.render.conditions import describe_gpu, describe_precisions
from steadyrt.render.document import Block, Facts, Section, Title, Topic
from steadyrt.render.layer_table import SLOWEST_LAYERS, layer_table
from steadyrt.render.numbers import rounded
from steadyrt.render.origins import origin_lines
from steadyrt.render.text import counted, queries
from steadyrt.render.traces import Trace, read_trace


def sections(record: Explanation, most: int | None) -> list[Section]:
    # One file's summaries share a section. Any other run has its own.
    groups = group_by(record.runs, lambda r: r.files[0] if r.is_summary and r.files else id(r))
    single_runs = [runs[0] for runs in groups.values() if len(runs) == 1]
    table = overview(single_runs) if len(single_runs) > 1 else None
    general = Section(blocks=[Block(Topic.FIGURES, table)], names_sources=True)
    subjects = [
        *((runs_section(runs), _sources(runs)) for runs in groups.values()),
        *((_clock_log(log), [log.source]) for log in record.telemetry),
        *((_profile(profile, most), [profile.source]) for profile in record.profiles),
        *((_build(build), [build.source]) for build in record.builds),
    ]
    by_source = {source: section for section, sources in reversed(subjects) for source in sources}
    for finding in record.findings:
        section = by_source.get(finding.source or "", general)
        section.findings = [*section.findings, finding]
    sections = [general, *(section for section, _ in subjects)]
    if runs := [run for run in record.runs if main_time(run) and {"log", "times"} & {*run.formats}]:
        most_complete = max(runs, key=lambda run: (bool(run.rows), len(run.formats)))
        sections.append(guide_section(most_complete))
    return sections + list(map(_definition, record.definitions))


def _sources(runs: list[FileRun]) -> list[str]:
    # A run's first files are those that its figures come from: one for each of its formats.
    return [name for run in runs for name in (run.source, *run.files[: len(run.formats)])]


def _clock_log(log: ClockLog) -> Section:
    overall = counted(log.samples, "reading")
    if log.gpu_mhz:
        overall += f", clock {log.gpu_mhz.min:.0f} to {log.gpu_mhz.max:.0f} MHz"
    busy = ""
    if log.busy:
        busy = f"{counted(log.busy_samples or 0, 'reading')} at {BUSY_PERCENT}% load or more"
        busy += f": {state}" if (state := describe_gpu([log.busy])) else ""
    lines = [
        ("while busy", busy),
        ("overall", overall),
        ("matched run", ", ".join(log.lined_up_with)),
    ]
    lines.append(("columns", ", ".join(log.columns)))
    title = Title(log.source, [log.format, log.device])
    return Section([title], blocks=[Block(Topic.CLOCKS, Facts(lines))], subject=log)


def _profile(profile: Profile, most: int | None) -> Section:
    titles = [Title(profile.source, ["profile"])]
    if not (total_ms := sum(layer.average_ms for layer in profile.layers)):
        return Section(titles)
    verb = "takes" if len(profile.layers) == 1 else "take"
    text = f"{counted(len(profile.layers), profile.kind)} {verb} {rounded(total_ms, 4)} ms"
    if profile.kind == "kernel":
        text += " in the whole trace. Each kernel's time is the sum of its launches."
    else:
        text += f", averaged over {queries(profile.iterations)}." if profile.iterations else "."
    copies = [layer for layer in profile.layers if is_reformat(layer.name)]
    if profile.kind == "layer" and (copies_ms := sum(layer.average_ms for layer in copies)):
        text += f" Reformats take {copies_ms / total_ms:.1%} of that."
    table = layer_table(profile, most or SLOWEST_LAYERS)
    blocks = [Block(Topic.LAYERS, table), Block(Topic.DETAILS, Facts(origin_lines(profile)))]
    return Section(titles, [text], blocks, subject=profile)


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
    lines = [("clock", entry.clock), *versions, ("also", ", ".join(entry.also))]
    return Section([Title(entry.name)], [entry.meaning], [Block(Topic.GUIDE, Facts(lines))])


def traces(record: Explanation) -> list[Trace | None]:
    return [read_trace(run) for run in record.runs if run.rows]
