"""A comparison's rounds, from the first to the one after which it may stop."""

import random
from collections.abc import Callable, Sequence
from time import perf_counter

from msgspec import structs

from steadyrt.analysis.sampling.run_means import run_mean
from steadyrt.commands.compare.measured_ratio import each_confidence, measured_ratio
from steadyrt.commands.compare.question import Question
from steadyrt.commands.compare.schedule import Round, RoundGoal, next_side_s, stop_reason
from steadyrt.records.bench import StopReason
from steadyrt.records.comparison import Design, Side
from steadyrt.records.finding import Finding
from steadyrt.records.run import Run
from steadyrt.records.sampling import SampledBuild
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.rounds import NoRoom, alternate, interleave


class ComparisonRunner:
    def __init__(
        self,
        sides: Sequence[Side],
        built_models: dict[str, list[BuiltModel]],
        question: Question,
        *,
        interleaved: bool = True,
        rng: random.Random | None = None,
        clock: Callable[[], float] = perf_counter,
    ) -> None:
        """`trials` holds each live side's builds, by its label. Their runs are added to `sides`."""
        self.sides, self.built_models, self._question = list(sides), built_models, question
        self._rng, self._clock = rng or random.Random(), clock
        self.design: Design = "interleaved" if interleaved else "alternating"
        if len(built_models) == 1:
            self.design = "separate"
        self.rounds: list[Round] = []
        self.findings: list[Finding] = []

    def give_up_interleaving(self, why: str) -> None:
        if self.design == "interleaved":
            self.design = "alternating"
            message = f"The sides ran one process at a time, which cancels less noise. {why}"
            remedy = "Free memory for a narrower interval, or pass --no-interleave to expect this."
            self.findings.append(Finding("alternated", "warning", message, remedy))

    def run(self, goal: RoundGoal, status: Callable[[str], None]) -> StopReason:
        so_far, count = "", len(self.built_models)
        while True:
            status(f"round {len(self.rounds) + 1}{so_far}")
            goal = goal._replace(interleaved=self.design == "interleaved")
            start, side_s = self._clock(), next_side_s(goal, count, self.rounds)
            runs = self._play(side_s)
            self._add(runs)
            (first, *others), confidence = self.sides, each_confidence(len(self.sides))
            found = [
                measured_ratio(first, other, confidence, sequential=goal.is_sequential)
                for other in others
            ]
            warmup_s = max(run.warmup_ms for run in runs) / 1e3
            self.rounds.append(Round(self._clock() - start, side_s, warmup_s))
            if reason := stop_reason(goal, count, self.rounds, [c.ratio for c in found]):
                return reason
            ratio = found[0].ratio
            so_far = f", so far B takes {ratio.value:.3f} of A's time"
            if ratio.margin is not None and min(found[0].units) > 2:
                so_far += f" ±{ratio.margin:.1%}"

    def _play(self, side_s: float) -> list[Run]:
        number = len(self.rounds)
        built_models = [builds[number % len(builds)] for builds in self.built_models.values()]
        names = [f"run {number + 1} of {label}" for label in self.built_models]
        if self.design == "interleaved":
            try:
                return interleave(built_models, names, side_s, self._rng, self._clock)
            except NoRoom as error:
                # If memory was not the cause, the failure comes again and is raised.
                runs = alternate(built_models, names, side_s, self._rng)
                self.give_up_interleaving(f"Side by side, round {number + 1} failed: {error}")
                return runs
        return alternate(built_models, names, side_s, self._rng)

    def _add(self, runs: list[Run]) -> None:
        number, sides = len(self.rounds), []
        means = dict(zip(self.built_models, runs, strict=True))
        for side in self.sides:
            builds = list(side.builds)
            if side.live:
                index = number % len(self.built_models[side.label])
                earlier = builds[index].runs if index < len(builds) else []
                mean = run_mean(means[side.label], self._question.metric, number)
                grown = SampledBuild(name=f"build {index + 1}", runs=[*earlier, mean])
                builds[index : index + 1] = [grown]
            sides.append(structs.replace(side, builds=builds))
        # In one step, so that Ctrl-C cannot leave one side a run ahead.
        self.sides = sides
