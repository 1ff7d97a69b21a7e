"""What a user's files hold, as text. Each finding stands under what it is about."""

from collections import defaultdict

from steadyrt.analysis.diff.layer_names import is_reformat
from steadyrt.analysis.explain.clock_logs import BUSY_PERCENT
from steadyrt.formats.builds.vocabulary import count_precisions
from steadyrt.records.clock_log import ClockLog
from steadyrt.records.explanation import Definition, Explanation
from steadyrt.records.file_run import FileRun
from steadyrt.records.layers import Layers, Profile
from steadyrt.render.conditions import describe_gpu, describe_precisions
from steadyrt.render.file_run import headline, run_blocks
from steadyrt.render.guide import guide_blocks
from steadyrt.render.text import (
    Block,
    counted,
    finding_block,
    labelled,
    rounded,
    shortened,
    title,
    wrap,
)

_SLOWEST_LAYERS = 5


def explanation_blocks(record: Explanation) -> list[Block]:
    sections: list[tuple[list[str], list[Block]]] = [
        *(([run.source, *run.source.split(" + ")], run_blocks(run)) for run in record.runs),
        *(([log.source], _clock_log(log)) for log in record.telemetry),
        *(([profile.source], _profile(profile)) for profile in record.profiles),
        *(([build.source], _build(build)) for build in record.builds),
    ]
    shown = {source for sources, _ in sections for source in sources}
    by_source = defaultdict(list)
    for finding in record.findings:
        by_source[finding.source if finding.source in shown else None].append(finding)

    blocks = [_overview(record.runs), *(finding_block(f, True) for f in by_source.pop(None, []))]
    for sources, own in sections:
        blocks += [*own, *(finding_block(f) for s in sources for f in by_source.pop(s, []))]
    of_trtexec = [run for run in record.runs if headline(run) and {"log", "times"} & {*run.formats}]
    if of_trtexec:
        blocks += guide_blocks(max(of_trtexec, key=lambda run: (bool(run.rows), len(run.formats))))
    return blocks + [block for entry in record.definitions for block in _definition(entry)]


def _overview(runs: list[FileRun]) -> Block:
    if len(runs) < 2:
        return []
    lines = [f"{'run':<46}{'mean ms':>11}{'steady ms':>11}{'queries/s':>12}"]
    for run in runs:
        main = headline(run)
        rate = run.throughput_qps and run.throughput_qps / (run.setup.implicit_batch or 1)
        mean, steady, qps = (
            rounded(value, 4) if value else "-"
            for value in (main[1] if main else None, run.steady_state.mean_ms, rate)
        )
        mean = "failed" if run.status == "failed" else mean
        lines.append(f"{shortened(run.source, 45):<46}{mean:>11}{steady:>11}{qps:>12}")
    return lines


def _clock_log(log: ClockLog) -> list[Block]:
    overall = counted(log.samples, "reading")
    if log.gpu_mhz:
        overall += f", clock {log.gpu_mhz.min:.0f} to {log.gpu_mhz.max:.0f} MHz"
    busy = ""
    if log.busy:
        busy = f"{counted(log.busy_samples or 0, 'reading')} at {BUSY_PERCENT}% load or more"
        busy += f": {state}" if (state := describe_gpu([log.busy])) else ""
    lines = [("while busy", busy), ("overall", overall), ("lined up", ", ".join(log.lined_up_with))]
    return [title(log.source, log.format, log.device), labelled(lines)]


def _profile(profile: Profile) -> list[Block]:
    heading = title(profile.source, "profile")
    if not (total_ms := sum(layer.average_ms for layer in profile.layers)):
        return [heading]
    text = f"{counted(len(profile.layers), 'layer')} take {rounded(total_ms, 4)} ms"
    count = profile.iterations
    text += f", averaged over {counted(count, 'query', 'queries')}." if count else "."
    copies = [layer for layer in profile.layers if is_reformat(layer.name)]
    if copies_ms := sum(layer.average_ms for layer in copies):
        text += f" Reformats take {copies_ms / total_ms:.1%} of that."
    slowest = sorted(profile.layers, key=lambda layer: -layer.average_ms)[:_SLOWEST_LAYERS]
    rows = [
        f"  {rounded(layer.average_ms):>9} ms{layer.average_ms / total_ms:>7.1%}  "
        f"{shortened(layer.name, 57)}"
        for layer in slowest
    ]
    return [heading, wrap(f"{text} The slowest:", "  ") + rows]


def _build(build: Layers) -> list[Block]:
    text = counted(len(build.layers), "layer")
    if precisions := describe_precisions(count_precisions(build.layers)):
        text += f"; by precision, without copies: {precisions}"
    if build.detailed:
        text += ". steadyrt diff compares their tactics with another build's."
    else:
        text += ", by name only. For their tactics, build with --profilingVerbosity=detailed."
    return [title(build.source, "engine"), wrap(text, "  ")]


def _definition(entry: Definition) -> list[Block]:
    versions = (("version", f"{versions}: {text}") for versions, text in entry.versions.items())
    lines = [("clock", entry.clock or ""), *versions, ("also", ", ".join(entry.also))]
    return [wrap(entry.name), wrap(entry.meaning, "  "), labelled(lines)]
