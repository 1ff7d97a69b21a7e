"""The finished work of `variance`, wherever it was done, and its record."""

from statistics import median
from time import perf_counter

from steadyrt.analysis.sampling.builds import measured_build
from steadyrt.analysis.sampling.run_means import run_mean
from steadyrt.commands.variance.across_devices import analyse_builds
from steadyrt.commands.variance.rebuilds import BuildDone, Event, RunDone
from steadyrt.errors import SteadyrtError
from steadyrt.records.bench import Stop, StopReason
from steadyrt.records.finding import Finding
from steadyrt.records.fleet import Place
from steadyrt.records.options import Metric, Options
from steadyrt.records.sampling import SampledBuild
from steadyrt.records.variance import Variance


class VarianceResults:
    def __init__(self, options: Options, metric: Metric, precision: float) -> None:
        self._options, self._metric, self._precision = options, metric, precision
        self._made: dict[int, tuple[BuildDone, Place | None]] = {}
        self._runs: list[RunDone] = []
        self._unbuilt: dict[int, SteadyrtError] = {}
        self._start = perf_counter()
        self.findings: list[Finding] = []

    def add(self, event: Event, place: Place | None = None) -> None:
        if isinstance(event, BuildDone):
            self._made[event.number] = event, place
        elif isinstance(event, RunDone):
            self._runs.append(event)
        else:
            self._unbuilt[event.number] = event.error

    def has_result(self, number: int) -> bool:
        return number in self._unbuilt or any(ran.number == number for ran in self._runs)

    def count_runs(self) -> int:
        return len(self._runs)

    def raise_failures(self) -> None:
        if first := next(iter(self._unbuilt.values()), None):
            raise type(first)(f"{len(self._unbuilt)} of the rebuilds failed: {first}")

    def record(self, reason: StopReason, findings: list[Finding]) -> Variance:
        builds = list(map(self._sampled, sorted({ran.number for ran in self._runs})))
        findings = [*findings, *self.findings]
        if cache := self._options.timing_cache:
            message = f"Every build started from {cache}, so this shows how well that cache holds."
            remedy = "Drop --timing-cache to see how independent builds differ."
            findings.append(Finding("shared-cache", "info", message, remedy))
        first, _ = self._made[min(self._made)]
        run_s = median(ran.cost_s for ran in self._runs)
        record = analyse_builds(
            first.model.name, builds, self._metric, self._precision, run_s, findings
        )
        record.stop = Stop(reason, perf_counter() - self._start)
        # A lock may give each kind of device other options.
        agree = all(made.options == first.options for made, _ in self._made.values())
        record.options = first.options if agree else self._options
        environments = {place: made.environment for made, place in self._made.values()}
        record.environment = first.environment if len(record.devices) < 2 else None
        for device in record.devices:
            device.environment = environments[device.place]
        return record

    def _sampled(self, number: int) -> SampledBuild:
        made, place = self._made[number]
        runs = ((at, ran.run) for at, ran in enumerate(self._runs) if ran.number == number)
        means = [run_mean(run, self._metric, at) for at, run in runs]
        build = measured_build(f"build {number}", made.model, made.build, made.environment, means)
        build.cost_s, build.place = made.cost_s, place
        return build
