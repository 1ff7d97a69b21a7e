"""Runs `steadyrt compare`."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from string import ascii_uppercase

from msgspec import structs

from steadyrt.analysis.files.saved_builds import Saved, usual_metric
from steadyrt.analysis.sampling.builds import measured_build, measured_conditions
from steadyrt.commands.compare.analysis import analyse_comparison, conditions_of
from steadyrt.commands.compare.api import CompareConfig
from steadyrt.commands.compare.differences import Conditions, find_differences
from steadyrt.commands.compare.question import Question
from steadyrt.commands.compare.runner import ComparisonRunner
from steadyrt.commands.compare.schedule import DEFAULT_BUILDS, RoundGoal
from steadyrt.commands.compare.sides import Entry, to_entry, with_shapes_of
from steadyrt.errors import InputError
from steadyrt.formats.sources import list_files
from steadyrt.formats.trtexec.log_findings import merge_repeats
from steadyrt.interface.config import MODEL_OPTIONS, READING_OPTIONS
from steadyrt.interface.context import Context
from steadyrt.records.bench import Stop, StopReason
from steadyrt.records.comparison import Comparison, Side
from steadyrt.records.finding import Finding
from steadyrt.records.options import Metric
from steadyrt.runner import lifecycle
from steadyrt.runner.built_model import BuiltModel, Request
from steadyrt.runner.rounds import lack_of_memory

DEFAULT_MARGIN = 0.01
_Builder = Callable[[str, Request, int], BuiltModel]


def run(config: CompareConfig, context: Context) -> Comparison:
    labelled = zip(ascii_uppercase, config.sides, strict=False)
    entries = {label: to_entry(side, config) for label, side in labelled}
    requests = {label: entry.request for label, entry in entries.items() if entry.request}
    if not requests:
        live = "builds", "runs", "run_time", "precision", "max_time", *MODEL_OPTIONS
        config.refuse_unused(live, "no side is a model to run")
    if len(requests) == len(entries):
        config.refuse_unused(READING_OPTIONS, "no side is a file of times")
        config.refuse_unused(["drift"], "all sides are run in turns, which cancels drift")
    listed = {label: _files(entry) for label, entry in entries.items()}
    context.check_destinations(file for own in listed.values() for file in own)

    to_read = [file for label in entries if label not in requests for file in listed[label]]
    hints, limit = config.reading.hints(to_read), config.reading.max_mib
    saved = {k: Saved(e.path, hints, limit) for k, e in entries.items() if k not in requests}
    question = Question(
        config.metric or usual_metric(saved.values()),
        config.margin or min(DEFAULT_MARGIN, config.fail_if_slower or 1),
        config.fail_if_slower,
        config.allow,
        config.drift,
        config.build_sd,
    )
    found = [_side(label, e, saved.get(label), question.metric) for label, e in entries.items()]
    # Runs that differ within a side are among the differences that the analysis finds.
    findings = merge_repeats(
        f for files in saved.values() for f in files.findings if f.id != "not-comparable"
    )
    if not requests:
        return analyse_comparison(found, question, "separate", None, findings)

    goal = RoundGoal(
        config.precision or question.margin / 2,
        config.max_time,
        runs=config.runs,
        run_time_s=config.run_time,
        stop_if_decisive=config.precision is None,
    )
    with ExitStack() as stack:

        def build(label: str, request: Request, number: int) -> BuiltModel:
            what = f"Build {number} of {label}"
            return stack.enter_context(lifecycle.build(request, context, what))

        built_models = _first_builds(found, requests, question.metric, build)
        if _can_give_a_verdict(found, built_models, question):
            _rebuild(built_models, config.builds, build)
            goal = goal._replace(builds=max(map(len, built_models.values())))
        else:
            goal = goal._replace(runs=1)
        contest = ComparisonRunner(found, built_models, question, interleaved=config.interleave)
        contest.findings += findings
        if why := lack_of_memory(first for first, *_ in contest.built_models.values()):
            contest.give_up_interleaving(why)
        return context.measure(
            lambda: contest.run(goal, context.status),
            lambda reason, ended: _record(contest, question, goal, reason, ended),
            lambda: len(contest.rounds),
        )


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
