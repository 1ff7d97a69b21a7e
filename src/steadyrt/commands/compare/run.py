"""Runs `steadyrt compare`."""

import math
from collections.abc import Callable
from contextlib import ExitStack, suppress
from time import perf_counter

from msgspec import structs

from steadyrt.analysis.sampling.builds import measured_build
from steadyrt.analysis.sampling.run_means import queries_needed, run_mean
from steadyrt.commands.compare.analysis import analyse_comparison
from steadyrt.commands.compare.api import CompareConfig
from steadyrt.commands.compare.differences import find_differences
from steadyrt.commands.compare.items import decides_by_items, per_item
from steadyrt.commands.compare.outputs import OutputChecker
from steadyrt.commands.compare.ranking import candidates
from steadyrt.commands.compare.ratios import MeasuredRatio, each_confidence, measured_ratio
from steadyrt.commands.compare.schedule import Round, RoundCriterion
from steadyrt.commands.compare.sides import read_sides, with_example_shapes, with_shapes_of
from steadyrt.errors import InputError
from steadyrt.interface.context import Context
from steadyrt.records.bench import StopReason
from steadyrt.records.comparison import Comparison, Design, Side
from steadyrt.records.finding import Finding
from steadyrt.records.options import Metric
from steadyrt.records.sampling import RunMean
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.jobs import Request
from steadyrt.runner.lifecycle import build
from steadyrt.runner.rounds import balanced_orders, can_take_turns, run_round, why_not_interleave
from steadyrt.runner.schedule import measure_until

DEFAULT_BUILDS = 5
# A `SampledBuild` must have a run. `_with_runs` replaces this one before any time is read.
_NOT_RUN = [RunMean(source="", mean_ms=math.nan)]


def run(config: CompareConfig, context: Context) -> Comparison:
    sides, requests, metric, findings = read_sides(config, context)
    if not requests:
        OutputChecker(config, {}, context.status).check_all(sides)
        return analyse_comparison(sides, config, metric, "separate", None, findings)
    with ExitStack() as stack:
        runner = ComparisonRunner(sides, config, metric, findings)
        runner.build_all(requests, lambda r, what: stack.enter_context(build(r, context, what)))
        OutputChecker(config, runner.built, context.status).check_all(sides)
        return context.measure(
            lambda: measure_until(runner.criterion, runner.run_round, context.status, "round"),
            runner.record,
            lambda: len(runner.rounds),
        )


class ComparisonRunner:
    """Builds the sides that are models, and runs their rounds. Rounds use the builds in turn."""

    def __init__(
        self, sides: list[Side], config: CompareConfig, metric: Metric, findings: list[Finding]
    ) -> None:
        self._sides, self._config, self._metric, self._findings = sides, config, metric, findings
        self.built: dict[str, list[BuiltModel]] = {side.label: [] for side in sides if side.live}
        self._orders = balanced_orders(len(self.built))
        self.rounds: list[dict[str, RunMean]] = []

    def build_all(
        self, requests: dict[str, Request], make: Callable[[Request, str], BuiltModel]
    ) -> None:
        """Make each side's builds, and then the criterion that suits them."""

        def add_build(side: Side, request: Request) -> None:
            number = len(side.builds) + 1
            built = make(request, f"Build {number} of {side.label}")
            self._environment = machine = built.environment
            sampled = measured_build(f"build {number}", built.model, built.build, machine, _NOT_RUN)
            sampled.cost_s, side.options = built.cost_s, request.options
            side.builds.append(sampled)
            self.built[side.label].append(built)

        config, live = self._config, [side for side in self._sides if side.live]
        saved = next((side for side in self._sides if not side.live), None)
        for side in live:
            alike = with_shapes_of(saved, requests[side.label]) if saved else None
            if not saved and side.label != "A" and "input-shapes" not in config.allow:
                alike = with_example_shapes(self.built["A"][0], requests[side.label])
            if alike:
                # If these shapes do not fit the model, its own are reported as a difference.
                with suppress(InputError):
                    add_build(side, alike)
            if not side.builds:
                add_build(side, requests[side.label])
            self.built[side.label][0].check_metric(self._metric, side.label)
            if (config.builds or 1) > 1 and self.built[side.label][0].is_replaced_by_next_build:
                raise InputError(
                    "--builds needs a --build-cmd that keeps its timing cache in STEADYRT_CACHE. "
                    "Without that, each build replaces the one before."
                )

        firsts = [builds[0] for builds in self.built.values()]
        found = find_differences(self._sides)
        self._unlike = {one.label for one in found if one.name not in config.allow}
        if can_decide := len(self._unlike) < len(self._sides) - 1:
            # The sides build in turn, so that drift affects all builders alike.
            for _ in range(1, config.builds or DEFAULT_BUILDS):
                for side, first in zip(live, firsts, strict=True):
                    is_asked = config.builds and first.model.kind != "engine"
                    if is_asked or first.build.tunes_at_build:
                        add_build(side, first.request)
        builds, runs = max(len(side.builds) for side in live), config.runs if can_decide else 1
        self.criterion = RoundCriterion(config, len(live), builds, runs)
        # This is checked now, because the length of the first round depends on it.
        if queries_needed(self._metric) or not can_take_turns(firsts):
            self.criterion.interleaved = False
            self.criterion.has_own_length = all(first.build.is_program for first in firsts)
        elif why := why_not_interleave(firsts):
            self._stop_interleaving(why)

    def _stop_interleaving(self, why: str) -> None:
        if self.criterion.interleaved:
            self.criterion.interleaved = False
            message = f"The sides ran one process at a time, which cancels less noise. {why}"
            remedy = "Free memory to get a narrower interval, or accept this with --no-interleave."
            self._findings.append(Finding("alternated", "warning", message, remedy))

    def run_round(self, index: int) -> Round:
        start, side_s = perf_counter(), self.criterion.next_side_s()
        runs = run_round(
            [builds[index % len(builds)] for builds in self.built.values()],
            [f"run {index + 1} of {label}" for label in self.built],
            side_s,
            lambda why: self._stop_interleaving(f"This began in round {index + 1}. {why}"),
            interleaved=self.criterion.interleaved,
            order=next(self._orders),
            min_queries=queries_needed(self._metric),
        )
        means = [run_mean(run, self._metric, index) for run in runs]
        # One step adds the whole round, so that Ctrl-C cannot leave one side a run ahead.
        self.rounds.append(dict(zip(self.built, means, strict=True)))
        ratios, warmup_s = self._ratios(), max(run.warmup_ms for run in runs) / 1e3
        return Round(perf_counter() - start, side_s, warmup_s, ratios)

    def _ratios(self) -> list[MeasuredRatio]:
        """Return each ratio that the answer rests on. The first is B's time over A's."""
        sides = list(map(self._with_runs, self._sides))
        pairs = [(sides[0], other) for other in sides[1:]]
        if (items := per_item(sides)) and decides_by_items(self._metric):
            sides = items
            pairs += [(sides[0], other) for other in sides[1:]]
        ordered = candidates(sides, self._unlike, self._config.has_accuracy_gate)
        if len(sides) > 2 and len(ordered) > 1 and ordered[0].live and ordered[1].live:
            pairs.append((ordered[0], ordered[1]))
        confidence, sequential = each_confidence(len(sides)), self.criterion.is_sequential
        return [measured_ratio(a, b, confidence, sequential=sequential) for a, b in pairs]

    def _with_runs(self, side: Side) -> Side:
        """Return the side with the builds that have run so far, and their runs."""
        if not side.live:
            return side
        runs, count = [means[side.label] for means in self.rounds], len(side.builds)
        builds = [one.with_runs(runs[i::count]) for i, one in enumerate(side.builds[: len(runs)])]
        return structs.replace(side, builds=builds)

    def record(self, reason: StopReason, findings: list[Finding]) -> Comparison:
        design: Design = "alternating" if len(self.built) > 1 else "separate"
        if self.criterion.interleaved:
            design = "interleaved"
        sides, stop = list(map(self._with_runs, self._sides)), self.criterion.stop_record(reason)
        findings = findings + self._findings
        record = analyse_comparison(sides, self._config, self._metric, design, stop, findings)
        record.environment = self._environment
        return record
