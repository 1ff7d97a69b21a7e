"""The options of `steadyrt determinism`."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from steadyrt.errors import InputError
from steadyrt.formats import output_kinds
from steadyrt.interface.config import MODEL, ModelConfig
from steadyrt.interface.declarations import to_list
from steadyrt.interface.option_groups import BISECT, AccuracyOptions, FleetOptions, gate_flag
from steadyrt.interface.values import MAX_COUNT, Count, File, ModelName, Seconds, Whole
from steadyrt.records.flag import REPEATABLE, Flag, Value

if TYPE_CHECKING:
    from steadyrt.records.determinism import Determinism


_flag = partial(Flag, panel="What to test")


def _to_levels(flag: str, others: Sequence[str], given: Any) -> list[str]:
    from steadyrt.records.determinism import BATCH_LEVELS, LEVELS

    spelled = (str(name).lower().replace("-", "_") for name in to_list(given))
    names = [name for one in spelled for name in (BATCH_LEVELS if one == "batch" else [one])]
    if unknown := [name for name in names if name not in (*LEVELS, *others)]:
        known = ", ".join((*LEVELS, "batch", *others))
        raise InputError(f"--{flag} cannot be {unknown[0]!r}. Choose from: {known}.")
    return names


def _to_sizes(given: Any) -> list[int]:
    sizes = [int(str(size)) for size in to_list(given)]
    if not all(1 <= size <= MAX_COUNT for size in sizes):
        raise ValueError
    return sizes


_WHY_TWO = "One leaves nothing to compare; --levels skips a level"
AtLeastTwo = Annotated[
    int, Meta(ge=2, le=MAX_COUNT), Value("N", f"from 2 to {MAX_COUNT:,}. {_WHY_TWO}")
]
Concurrency = Annotated[int, Meta(ge=2, le=64), Value("N", f"from 2 to at most 64. {_WHY_TWO}")]


class DeterminismConfig(ModelConfig, frozen=True, kw_only=True):
    """The options of `steadyrt.determinism`.

    A gate raises nothing: `gate.passed` is True, False, or None if it is undecided. Errors are as
    in `bench`.
    """

    example = "resnet50.onnx --fp16 --require call,process"
    common = (
        "levels require atol rtol save_fingerprint against backend shapes inputs json output html"
    )

    model: Annotated[ModelName, MODEL]
    save_fingerprint: Annotated[
        File | None,
        Flag("Write a file for --against on another machine.", writes=output_kinds.FINGERPRINT),
    ] = None
    against: Annotated[File | None, Flag("Compare with this saved fingerprint.")] = None
    levels: Annotated[
        list[str],
        Value("LEVEL,...", "", partial(_to_levels, "levels", ["all"])),
        _flag(
            "What to vary: call, process, concurrency, threads, batch_neighbours, batch_position, "
            "batch_size, build or machine. Default: all.",
            cli_type=REPEATABLE,
        ),
    ] = []
    samples: Annotated[Count | None, _flag("Input samples. Default: 4, or all files.")] = None
    calls: Annotated[Count | None, _flag("Repeated calls. Default: 200, for at most 5 s.")] = None
    runs: Annotated[AtLeastTwo, _flag("Processes.")] = 6
    builds: Annotated[AtLeastTwo, _flag("Builds.")] = 4
    max_time: Annotated[
        Seconds | None, _flag("Stop after this time, with the levels checked so far.")
    ] = None
    concurrency: Annotated[Concurrency, _flag("Queries that run at the same time.")] = 4
    batch_axis: Annotated[Whole | None, _flag("Default: the axis named batch, or else 0.")] = None
    batch_sizes: Annotated[
        list[int],
        Value("N,...", "whole numbers, such as 1,4", _to_sizes),
        _flag("Other batch sizes. Default: 1, and half of the batch."),
    ] = []
    locate: Annotated[bool, _flag("Find the first layer that differs.")] = True
    remedies: Annotated[bool, _flag("Test whether a setting removes the differences.")] = True
    require: Annotated[
        list[str],
        Value("LEVEL,...", "", partial(_to_levels, "require", ["all", "reference"])),
        gate_flag(
            "Pass only if these levels are exact. Also: all, reference.", cli_type=REPEATABLE
        ),
    ] = []
    bisect: Annotated[bool, BISECT] = False
    accuracy: AccuracyOptions = AccuracyOptions()
    fleet: FleetOptions = FleetOptions()

    @property
    def required(self) -> list[str]:
        """The levels of the gate. A tolerance without --require applies to all levels."""
        return self.require or (["all"] if self.accuracy.tolerance else [])

    @property
    def call_limits(self) -> tuple[int, float | None]:
        """The most calls, and the most seconds for them."""
        return self.calls or 200, None if "calls" in self.given else 5.0

    def passed(self, result: "Determinism") -> bool | None:
        return result.gate.passed if result.gate else True
