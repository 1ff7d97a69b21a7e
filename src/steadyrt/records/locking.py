"""The results of `lock` and `build`."""

from typing import Any, Literal

from msgspec import Struct

from steadyrt.records.bench import Environment
from steadyrt.records.build import Build, Model
from steadyrt.records.comparison import Verdict
from steadyrt.records.determinism import Difference, Size
from steadyrt.records.diff import Change
from steadyrt.records.figures import Estimate
from steadyrt.records.lock import Entry, Target
from steadyrt.records.machine import Place
from steadyrt.records.options import Metric, Options
from steadyrt.records.record import Record
from steadyrt.records.tuning import Tuning

Step = Literal["build", "outputs", "accuracy", "rebuild", "speed"]


class Export(Struct, frozen=True):
    folder: str
    files: list[str]


class Update(Struct, kw_only=True):
    """How a build from `lock --update` differs from the entry that it started from."""

    previous: Target
    created: str
    time_ms: Estimate | None
    """These three are the old entry's."""
    kept: int
    new: int
    """These two count the choices."""
    changed_options: list[str] = []
    changed_layers: list[str] | None
    """None where the backend shows no layers."""


class Rebuild(Record, kw_only=True, tag="build", dict=True):
    verified: bool
    """It can be true with other tactics only where the finding `choice-not-held` names them."""
    model: Model
    lock: str
    means: str
    same_tactics: bool | None
    """None where the backend does not show them all, and none that it shows has changed."""
    same_bits: bool | None
    """None where no output could be compared."""
    same_digits: bool | None = None
    """Set in place of `same_bits` where only six digits of an output could be compared."""
    same_cache: bool | None = None
    """For a program: whether it left the lock's cache unchanged."""
    shapes: list[str] = []
    """For a range of shapes: those at which the output bits were compared."""
    export: Export | None = None
    changed: list[Change]
    changed_outputs: list[str]
    unrepeatable_outputs: list[str] = []
    """Those of `changed_outputs` that changed from call to call within the rebuild."""
    misses: list[str]
    """The choices that were not in the lock, so that the builder made them again."""
    timed: int | None
    """How often it timed a kernel, where that can be counted."""
    time_ms: Estimate | None
    """The time that was measured when the build was locked."""
    metric: Metric
    build: Build
    options: Options
    environment: Environment

    # What `steadyrt.build` loaded. It is no field, so it is never saved.
    @property
    def engine(self) -> Any:
        return self.__dict__.get("engine")

    @property
    def session(self) -> Any:
        return self.__dict__.get("session")

    @property
    def module(self) -> Any:
        return self.__dict__.get("module")


class Candidate(Struct, kw_only=True):
    number: int
    flags: str
    """The options that differ from the user's own."""
    state: Literal["raced", "merged", "rejected", "tuned"]
    from_lock: bool = False
    """It is the build that the lock had before this search."""
    is_tuned: bool = False
    graph_timing: bool = False
    """Inductor timed its kernels in CUDA graphs, and not with its own timer."""
    same_as: int | None = None
    reason: str | None = None
    rejected_for: Step | None = None
    """The step that rejected it. "outputs" is for useless outputs, such as only NaN."""
    build_s: float | None = None
    accuracy: Size | None = None
    differences: list[Difference] = []
    """How its outputs differ from the reference's."""
    cosine: float | None = None
    """The lowest cosine similarity to the reference, over the outputs and a batch's items."""
    top1_agreement: float | None = None
    """In the worst sample, the share of rows whose largest element is at the same index."""
    top_k: int = 1
    agreement: float | None = None
    score: float | None = None
    """These three are as in `Accuracy`."""
    misses: list[str] = []
    """In an update: the first choices that the lock lacked."""
    race_ms: float | None = None
    runs: int = 0

    @property
    def is_free(self) -> bool:
        """Whether the builder made all its choices in this search."""
        return not (self.from_lock or self.is_tuned)

    def reject(self, step: Step, reason: str) -> None:
        self.state, self.rejected_for, self.reason = "rejected", step, reason


class LockSearch(Record, kw_only=True, tag="lock"):
    verified: bool
    model: Model
    lock: str
    winner: int | None
    metric: Metric
    time_ms: Estimate | None = None
    gain_percent: Estimate | None = None
    """The time that the winner saves over a typical build. Both come from fresh runs."""
    verdict: Verdict | None = None
    typical: list[int] = []
    margin: float
    risk: float | None = None
    """An upper bound on the chance that another candidate is faster by more than the margin."""
    candidates: list[Candidate]
    rounds: list[dict[int, float]]
    """Each candidate's time in each round of the race."""
    reference: str | None = None
    resumed: int = 0
    """The number of candidates that an earlier, interrupted search had built."""
    devices: list[str] = []
    rebuild: Rebuild | None = None
    update: Update | None = None
    tuning: Tuning | None = None
    build: Build
    options: Options
    own_options: Options | None = None
    """The options of the candidates without `flags`. `options` are the winner's."""
    environment: Environment
    places: list[Place] = []
    """Where it was spread over a fleet: the devices that built. The first ran the race."""
    other_kinds: "list[LockSearch]" = []
    """The searches on the fleet's other kinds of device. Any that failed comes first."""


class Progress(Record, kw_only=True, tag="lock-progress"):
    """A search so far."""

    search: str
    """A digest of the model, the inputs and the options."""
    candidates: list[Candidate] = []
    entries: dict[int, Entry] = {}
    rounds: list[dict[int, float]] = []
    tunes: list[str] = []
    """The flags of the candidates whose builder times kernels."""
    reference: str | None = None
    tuning: Tuning | None = None

    @property
    def is_whole(self) -> bool:
        numbers = [one.number for one in self.candidates]
        raced = {one.number for one in self.candidates if one.state == "raced"}
        positive = all(time > 0 for done in self.rounds for time in done.values())
        is_numbered = numbers == list(range(1, len(numbers) + 1))
        has_tuning = not self.tuning or self.tuning.is_whole
        return is_numbered and raced <= set(self.entries) and positive and has_tuning
