"""The trials of `lock --tune`: from the best free build, it looks for faster choices."""

import math
from contextlib import closing
from dataclasses import dataclass, field
from time import perf_counter

from msgspec import structs

from steadyrt.backends.protocol import read_samples
from steadyrt.commands.lock.api import LockConfig
from steadyrt.commands.lock.candidates import CandidateBuilder
from steadyrt.errors import InputError, RunError, SteadyrtError
from steadyrt.fleet.job_context import JobContext
from steadyrt.records.lock import Pins
from steadyrt.records.locking import Candidate, LockSearch
from steadyrt.records.tuning import SiteChange, SiteChoice, Trial, Tuning
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.outputs import BuildOutputs
from steadyrt.runner.schedule import time_left
from steadyrt.runner.trials import TimedTrial, TrialPool
from steadyrt.search.accuracy import accepting_flags
from steadyrt.search.site_search import SiteSearch
from steadyrt.search.site_shares import site_shares

# The trials end early once they are expected to gain less than this share of --margin.
_REGRET_SHARE = 0.1
# With time for only this many, no choices are added, so that the best are timed together.
_LAST_BATCHES = 2


@dataclass
class Tuner:
    config: LockConfig
    record: LockSearch
    tuning: Tuning
    builder: CandidateBuilder
    start: BuiltModel
    job: JobContext
    _neighbours: dict[tuple[int, int], list[SiteChoice]] = field(default_factory=dict)

    def run(self) -> list[tuple[Pins, list[SiteChange]]]:
        """Make the trials. Return the choices to confirm, and those to use if they fail a check."""
        tuning, self._began = self.tuning, perf_counter() - self.tuning.took_s
        with closing(TrialPool(self.start, self.job.folder, self._show_progress)) as pool:
            self._show_progress()
            self._outputs, sites = pool.describe(self._run_reference)
            self._check_start()
            tuning.sites = tuning.sites or sites
            if not tuning.sites:
                return []
            search = self._make_trials(pool)
        best = dict.fromkeys(map(tuple, (search.best(), search.best_tried())))
        return [(self._pins(list(one)), search.changes(list(one))) for one in best if any(one)]

    def _make_trials(self, pool: TrialPool) -> SiteSearch:
        tuning, count, batch_s = self.tuning, pool.size, 0.0
        while True:
            search = SiteSearch(tuning.sites, tuning.trials)
            has_time = self._left_s > _LAST_BATCHES * batch_s
            if has_time and (sites := search.with_neighbours(self._neighbours)) != tuning.sites:
                tuning.sites, search = sites, SiteSearch(sites, tuning.trials)
            tuning.best_percent = search.gain_percent(search.best())
            tuning.converged = search.expected_regret() < _REGRET_SHARE * self.config.margin
            tuning.took_s = perf_counter() - self._began
            self.job.report(self.record)
            count = self._trials_that_fit(count, batch_s, pool.size)
            if tuning.converged or not count:
                return search
            planned = search.next_trials(count)
            results = pool.run(
                list(map(self._pins, planned)), self.record.metric, self.config.run_time
            )
            for index, result in results:
                tuning.trials.append(self._to_trial(planned[index], result))
            batch_s = perf_counter() - self._began - tuning.took_s

    def _trials_that_fit(self, before: int, batch_s: float, most: int) -> int:
        """Return the size of the next batch. The last one is smaller, so that it ends in time."""
        if batch_s <= (left_s := self._left_s):
            return most
        return min(math.ceil(before * left_s / batch_s), most) if batch_s <= 2 * left_s else 0

    @property
    def _left_s(self) -> float:
        return self.config.tune_time - (perf_counter() - self._began)

    def _show_progress(self) -> None:
        tuning, left_s = self.tuning, self._left_s
        best = f", best so far {tuning.best_percent:.1f}% less time" if tuning.best_percent else ""
        step = f"trial {len(tuning.trials) + 1}" if tuning.sites else "choosing the kernels to try"
        self.job.status(f"tuning, {step}{best}{time_left(left_s)}")

    def _run_reference(self) -> None:
        if reference := self.job.reference:
            samples = read_samples(self.start.result.task)
            self.builder.gate.expected(self.start, samples, reference, self.job.status)

    def _check_start(self) -> None:
        """Check the accuracy of a build from the lock, since the limits may be new."""
        start = self.record.candidates[self.tuning.start - 1]
        if start.from_lock and self._inaccuracy(start, self._outputs):
            limits = " or ".join(accepting_flags(start.differences, start.cosine))
            raise InputError(
                f"The build in {self.record.lock} does not pass this accuracy check. "
                f"{start.reason} To accept that, pass {limits or '--no-reference'}."
            )

    def _inaccuracy(self, candidate: Candidate, outputs: BuildOutputs) -> str | None:
        self.builder.check_outputs(candidate, self.start, outputs, self.job)
        self.record.reference = self.builder.gate.reference_name
        return candidate.reason

    @property
    def _known(self) -> Pins:
        pins = self.tuning.pins or self.start.result.task.pins
        assert pins
        return pins

    def _pins(self, choices: list[int]) -> Pins:
        changed = dict(self._known.choices)
        for site, choice in zip(self.tuning.sites, choices, strict=True):
            changed |= site.choices[choice].pins
        return structs.replace(self._known, choices=changed)

    def _to_trial(self, planned: list[int], result: TimedTrial | SteadyrtError) -> Trial:
        if isinstance(result, SteadyrtError):
            return self._failed_trial(planned, str(result))
        choices = self._made(planned, result.pins)
        if failure := self._fault(choices, result):
            return self._failed_trial(choices, failure)
        self._keep_new_choices(result.pins)
        sites, trials = self.tuning.sites, self.tuning.trials
        refused = {at: one for at, one in enumerate(planned) if one != choices[at]}
        trial = Trial(choices=choices, ratio=result.ratio, error=result.error, refused=refused)
        if not (sites[0].is_settings and choices[0]):
            first = trials[0].shares if trials else ()
            trial.shares = site_shares(sites, result.calls, result.start_ms, first)
            for at, site in enumerate(sites):
                near = [one for key in site.keys for one in result.neighbours.get(key, ())]
                self._neighbours[at, choices[at]] = near
        return trial

    def _failed_trial(self, choices: list[int], failure: str) -> Trial:
        if not self.tuning.trials and not any(choices):
            raise RunError(f"A trial failed although it changed nothing. {failure}")
        return Trial(choices=choices, failure=failure)

    def _made(self, planned: list[int], made: Pins) -> list[int]:
        """Return these choices, with the builder's wherever it took another that a site has."""
        known, choices = self._known.choices, list(planned)
        for at, site in enumerate(self.tuning.sites):
            if not _follows(made, site.choices[planned[at]].pins):
                start = {key: known[key] for key in site.keys & known.keys()}
                fits = (c for c, one in enumerate(site.choices) if _follows(made, start | one.pins))
                choices[at] = next(fits, planned[at])
        return choices

    def _fault(self, choices: list[int], result: TimedTrial) -> str | None:
        for site, choice in zip(self.tuning.sites, choices, strict=True):
            asked = site.choices[choice]
            if not _follows(result.pins, asked.pins):
                return f"The builder did not accept {asked.name} for {site.name}."
        outputs = self._outputs._replace(outputs=result.outputs)
        return self._inaccuracy(Candidate(number=0, flags="", state="tuned"), outputs)

    def _keep_new_choices(self, made: Pins) -> None:
        """Keep the choices for kernels that the start lacks, so that each is timed once."""
        known, of_sites = self._known, {key for site in self.tuning.sites for key in site.keys}
        made = made.only(made.choices.keys() - of_sites)
        choices, times = made.choices | known.choices, made.candidates_ms | known.candidates_ms
        self.tuning.pins = structs.replace(known, choices=choices, candidates_ms=times)


def _follows(made: Pins, asked: dict[str, str]) -> bool:
    return all(made.choices.get(key, one) == one for key, one in asked.items())
