"""`steadyrt.compare`."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from msgspec import structs

from steadyrt.analysis.files.reading import for_files, refuse_reading_flags, to_hints, to_max_mib
from steadyrt.analysis.files.saved_builds import Saved, usual_metric
from steadyrt.analysis.sampling.builds import measured_build, measured_conditions
from steadyrt.commands.arguments import (
    Inputs,
    refuse_unused,
    to_count,
    to_list,
    to_metric,
    to_paths,
    to_precision,
    to_seconds,
    to_share,
)
from steadyrt.commands.compare.analysis import analyse_comparison, conditions_of
from steadyrt.commands.compare.differences import Conditions, find_differences
from steadyrt.commands.compare.question import Question
from steadyrt.commands.compare.runner import ComparisonRunner
from steadyrt.commands.compare.schedule import DEFAULT_BUILDS, RoundGoal
from steadyrt.commands.compare.sides import Entry, GivenSide, to_entry, with_shapes_of
from steadyrt.commands.public import public
from steadyrt.errors import InputError
from steadyrt.formats.files import PathLike, check_destinations
from steadyrt.formats.record_file import save
from steadyrt.formats.sources import list_files
from steadyrt.formats.trtexec.log_findings import merge_repeats
from steadyrt.records.bench import Stop, StopReason
from steadyrt.records.comparison import Comparison, Side
from steadyrt.records.finding import Finding
from steadyrt.records.sampling import Metric
from steadyrt.render.progress import progress_display
from steadyrt.runner import lifecycle
from steadyrt.runner.built_model import BuiltModel, Request
from steadyrt.runner.rounds import lack_of_memory

DEFAULT_MARGIN = 0.01
_Share = float | str | None
_Builder = Callable[[str, Request, int], BuiltModel]


@public
def compare(
    *sides: GivenSide,
    margin: float | str | None = None,
    fail_if_slower: float | str | None = None,
    allow: str | Sequence[str] | None = None,
    drift: float | str | None = None,
    build_sd: float | str | None = None,
    metric: str | None = None,
    precision: float | str | None = None,
    max_time: float | None = None,
    builds: int | None = None,
    runs: int | None = None,
    run_time: float | None = None,
    interleave: bool = True,
    inputs: Inputs | None = None,
    timeout: float | None = None,
    telemetry: bool = True,
    column: str | int | None = None,
    pattern: str | None = None,
    unit: str | None = None,
    decimal: str | None = None,
    max_mib: float | None = None,
    output: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Comparison:
    """Says whether each further side is faster than the first, slower, or equivalent.

    A side is a model, a saved record, a timing file, a folder of those, or a dict of a `model`
    and its own options. Every keyword, and each of `options`, is the flag of `steadyrt compare`
    with that name. A gate that fails or is undecided raises nothing: see `gate.passed`.
    Errors are as in `bench`.
    """
    if not 2 <= len(sides) <= len(ascii_uppercase):
        raise InputError("compare takes from 2 to 26 sides. The first is the baseline.")
    common, timeout_s = options | {"inputs": inputs}, to_seconds("timeout", timeout)
    entries = {
        label: to_entry(side, common, timeout_s, telemetry)
        for label, side in zip(ascii_uppercase, sides, strict=False)
    }
    requests = {label: entry.request for label, entry in entries.items() if entry.request}
    if not requests:
        live = {"builds": builds, "runs": runs, "run_time": run_time, "precision": precision}
        limits = {"max_time": max_time, "timeout": timeout}
        refuse_unused(live | limits | common, "no side is a model to run")
    if len(requests) == len(entries):
        refuse_reading_flags(column, pattern, unit, decimal, max_mib, "no side is a file of times")
        refuse_unused({"drift": drift}, "all sides are run in turns, which cancels drift")
    question = _question(margin, fail_if_slower, drift, build_sd)._replace(allowed=to_list(allow))
    goal = RoundGoal(
        question.margin / 2 if precision is None else to_precision(precision),
        to_seconds("max_time", max_time),
        runs=to_count("runs", runs),
        run_time_s=to_seconds("run_time", run_time),
        stop_if_decisive=precision is None,
    )
    builds, wanted = to_count("builds", builds), to_metric(metric)
    (path,) = to_paths(output)
    listed = {label: _files(entry) for label, entry in entries.items()}
    check_destinations([path], [file for own in listed.values() for file in own])

    hints, limit = to_hints(column, pattern, unit, decimal), to_max_mib(max_mib)
    to_read = [file for label in entries if label not in requests for file in listed[label]]
    hints = for_files(hints, to_read, limit)
    saved = {k: Saved(e.path, hints, limit) for k, e in entries.items() if k not in requests}
    question = question._replace(metric=wanted or usual_metric(saved.values()))
    found = [_side(label, e, saved.get(label), question.metric) for label, e in entries.items()]
    # Runs that differ within a side are among the differences that the analysis finds.
    findings = merge_repeats(
        f for files in saved.values() for f in files.findings if f.id != "not-comparable"
    )
    if not requests:
        record = analyse_comparison(found, question, "separate", None, findings)
        if path:
            save(record, path)
        return record

    with progress_display(progress) as status, ExitStack() as stack:

        def build(label: str, request: Request, number: int) -> BuiltModel:
            what = f"Build {number} of {label}"
            return stack.enter_context(lifecycle.build(request, [path], status, what))

        built_models = _first_builds(found, requests, question.metric, build)
        if _can_give_a_verdict(found, built_models, question):
            _rebuild(built_models, builds, build)
            goal = goal._replace(builds=max(map(len, built_models.values())))
        else:
            goal = goal._replace(runs=1)
        contest = ComparisonRunner(found, built_models, question, interleaved=interleave)
        contest.findings += findings
        if why := lack_of_memory(first for first, *_ in contest.built_models.values()):
            contest.give_up_interleaving(why)
        return lifecycle.finish(
            lambda: contest.run(goal, status),
            lambda reason, ended: _record(contest, question, goal, reason, ended),
            lambda: len(contest.rounds),
            path,
        )


def _question(margin: _Share, fail_if_slower: _Share, drift: _Share, build_sd: _Share) -> Question:
    def from_zero(name: str, value: _Share) -> float | None:
        return None if value is None else to_share(name, value, zero=True)

    limit = from_zero("fail_if_slower", fail_if_slower)
    share = min(DEFAULT_MARGIN, limit or 1) if margin is None else to_share("margin", margin)
    allowances = from_zero("drift", drift), from_zero("build_sd", build_sd)
    return Question("latency", share, limit, (), *allowances)


def _files(entry: Entry) -> list[Path]:
    if entry.request:
        return lifecycle.input_files(entry.request)
    return [file.path for file in list_files([entry.path])]


def _side(label: str, entry: Entry, saved: Saved | None, metric: Metric) -> Side:
    if saved:
        builds = saved.builds(metric)
        if len({build.place for build in builds}) > 1:
            raise InputError(
                f"{entry.name} holds runs of several devices, and times are compared only within "
                "one. Measure each side on the same device."
            )
        return Side(
            label=label,
            name=entry.name,
            live=False,
            builds=builds,
            options=saved.options,
            gaps=sorted(saved.gaps),
        )
    own = list(entry.own_options)
    return Side(label=label, name=entry.name, live=True, builds=[], own_options=own)


def _first_builds(
    sides: list[Side], requests: dict[str, Request], metric: Metric, build: _Builder
) -> dict[str, list[BuiltModel]]:
    """A side with no shapes of its own takes those of the first saved side."""
    saved, built_models = next((side for side in sides if not side.live), None), {}
    for side in (side for side in sides if side.live):
        request, built = requests[side.label], None
        if saved and (alike := with_shapes_of(saved, request)):
            # If they do not fit this model, its own shapes show as a difference.
            with suppress(InputError):
                built = build(side.label, alike, 1)
        built = built or build(side.label, request, 1)
        built.check_metric(metric, side.label)
        built_models[side.label], side.options = [built], built.request.options
    return built_models


def _can_give_a_verdict(
    sides: list[Side], built_models: dict[str, list[BuiltModel]], question: Question
) -> bool:
    conditions = {side.label: conditions_of(side) for side in sides}
    for label, (first,) in built_models.items():
        model, build = first.model, first.build
        known = measured_conditions(model, build, lifecycle.environment(first))
        conditions[label] = [Conditions(known, model, build)]
    unlike = {found.label for found in question.obstacles(find_differences(sides, conditions))}
    return len(unlike) < len(sides) - 1


def _rebuild(built_models: dict[str, list[BuiltModel]], asked: int | None, build: _Builder) -> None:
    """The sides build in turn, so that all builders meet the same machine."""
    for number in range(2, (asked or DEFAULT_BUILDS) + 1):
        for label, (first, *_) in built_models.items():
            if first.build.tunes_at_build or (asked and first.model.kind != "engine"):
                built_models[label].append(build(label, first.request, number))


def _record(
    contest: ComparisonRunner,
    question: Question,
    goal: RoundGoal,
    reason: StopReason,
    findings: Sequence[Finding],
) -> Comparison:
    sides, environment = [], None
    for side in contest.sides:
        builds = list(side.builds)
        for index, built in enumerate(contest.built_models.get(side.label, [])[: len(builds)]):
            environment, result, bare = lifecycle.environment(built), built.result, builds[index]
            builds[index] = measured_build(
                bare.name, result.model, result.build, environment, bare.runs
            )
            builds[index].cost_s = built.cost_s
        sides.append(structs.replace(side, builds=builds))
    elapsed_s = sum(done.took_s for done in contest.rounds)
    stop = Stop(reason, elapsed_s, goal.precision if goal.is_sequential else None, goal.budget_s)
    record = analyse_comparison(
        sides, question, contest.design, stop, [*findings, *contest.findings]
    )
    record.environment = environment
    return record
