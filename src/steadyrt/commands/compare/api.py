"""The options of `steadyrt compare`."""

import os
import re
from string import ascii_uppercase
from typing import TYPE_CHECKING, Annotated, Any

from steadyrt.errors import InputError
from steadyrt.interface.config import (
    METRIC,
    MODEL_OPTIONS,
    TELEMETRY,
    TimedConfig,
    stop_flag,
)
from steadyrt.interface.declarations import declared, to_list
from steadyrt.interface.option_groups import (
    BISECT,
    LIMIT_OPTIONS,
    READING_OPTIONS,
    AccuracyLimits,
    AccuracyOptions,
    gate_flag,
)
from steadyrt.interface.values import Count, Percent, PercentOrZero, Precision, Seconds
from steadyrt.records.flag import REPEATABLE, Arguments, Flag, Value
from steadyrt.records.options import Metric, spelled

if TYPE_CHECKING:
    from steadyrt.records.comparison import Comparison


DEFAULT_MARGIN = 0.01
SIDE_OPTIONS = {
    name: option
    for name, option in declared(TimedConfig).items()
    if name in {*MODEL_OPTIONS, *READING_OPTIONS} - {"timeout"}
}
"""The options that each side may have of its own."""
ACCURACY_GATES = [name for name in LIMIT_OPTIONS if name not in ("top_k", "score")]
"""The options that make a gate of the outputs."""


def _to_sides(given: Any) -> list[Any]:
    if not 2 <= len(given or ()) <= len(ascii_uppercase):
        raise InputError("compare takes from 2 to 26 sides. The first is the baseline.")
    return list(given)


class CompareConfig(TimedConfig, frozen=True, kw_only=True):
    """The options of `steadyrt.compare`.

    A side is a model, a saved record, a timing file, a folder of those, or a dict of a `model`
    and its own options. A gate that fails or is undecided raises nothing: see `gate.passed`.
    Errors are as in `bench`.
    """

    example = 'model.onnx "model.onnx --fp16" --fail-if-slower 2%'
    common = (
        "fail_if_slower within_rounding min_cosine margin metric max_time backend shapes "
        "inputs json output html"
    )

    sides: Annotated[
        list[Any],
        Value("A B", "", _to_sides),
        Arguments(
            "Each is a model, a record, or a folder with one timing file for each run. Put a "
            'model\'s own flags in quotes with it: "model.onnx --fp16". A program is "cmd:./app".',
            cli_type=REPEATABLE,
        ),
    ]
    margin: Annotated[
        Percent | None, Flag("Smaller differences count as equivalent. Default: 1%.")
    ] = None
    fail_if_slower: Annotated[
        PercentOrZero | None,
        gate_flag("Exit with 1 if B is slower than A by more than this; with 4 if undecided."),
    ] = None
    bisect: Annotated[bool, BISECT] = False
    allow: Annotated[
        list[str],
        Value("NAME,...", "", to_list),
        gate_flag("Give a verdict although the sides differ in these.", cli_type=REPEATABLE),
    ] = []
    drift: Annotated[
        PercentOrZero | None,
        Flag(
            "How much the machine's speed may have changed between sides that were measured one "
            "after the other. Default: 3%, or the runs' standard deviation if that is more."
        ),
    ] = None
    build_sd: Annotated[
        PercentOrZero | None,
        Flag(
            "How much rebuilds differ, for a side with one autotuned build. With 0, the verdict "
            "is about that build."
        ),
    ] = None
    metric: Annotated[Metric | None, METRIC] = None
    interleave: Annotated[bool, Flag("Keep all sides loaded, and alternate in short turns.")] = True
    telemetry: Annotated[bool, TELEMETRY] = True
    precision: Annotated[
        Precision | None,
        stop_flag("Stop when the interval is this narrow. Default: half the margin."),
    ] = None
    max_time: Annotated[Seconds | None, stop_flag("The time for all runs. Default: 30.")] = None
    builds: Annotated[
        Count | None, stop_flag("Builds of each side. Default: 5 if the builder autotunes, else 1.")
    ] = None
    runs: Annotated[Count | None, stop_flag("Make exactly this many runs of each build.")] = None
    run_time: Annotated[Seconds | None, stop_flag("The length of each run.")] = None
    accuracy: AccuracyOptions = AccuracyOptions()
    limits: AccuracyLimits = AccuracyLimits()

    def __post_init__(self) -> None:
        if self.bisect and self.fail_if_slower is None and not self.has_accuracy_gate:
            raise InputError(
                "--bisect needs --fail-if-slower or an accuracy limit, or every commit would be "
                "good."
            )
        if not self.accuracy.chosen_reference:
            given = (name for name in LIMIT_OPTIONS if self.given.get(name) is not False)
            self.refuse_unused(given, "--no-reference leaves the outputs unchecked")

    @property
    def reference_model(self) -> str | None:
        """The model that --reference names."""
        return self.accuracy.reference if isinstance(self.accuracy.reference, str) else None

    @property
    def has_accuracy_gate(self) -> bool:
        return self.limits.is_gate or self.accuracy.tolerance is not None

    @property
    def asks_for_accuracy(self) -> bool:
        """Whether the user asked for the outputs to be compared, with or without a limit."""
        return bool(self.has_accuracy_gate or self.reference_model or self.limits.given_values())

    @property
    def accuracy_limits(self) -> str:
        given = {name: self.given.get(name, False) for name in ACCURACY_GATES}
        return " ".join(spelled({name: v for name, v in given.items() if v is not False}))

    @property
    def chosen_margin(self) -> float:
        return self.margin or min(DEFAULT_MARGIN, self.fail_if_slower or 1)

    @classmethod
    def to_keywords(cls, flags: dict[str, Any]) -> dict[str, Any]:
        return flags | {"sides": list(map(_with_own_flags, flags["sides"]))}

    @classmethod
    def bisects(cls, flags: dict[str, Any]) -> bool:
        return "bisect" in flags and bool(flags.keys() & {"fail_if_slower", *ACCURACY_GATES})

    def passed(self, result: "Comparison") -> bool | None:
        if result.gate:
            return result.gate.passed
        return all(contrast.comparable for contrast in result.contrasts) or None


def _with_own_flags(text: str) -> str | dict[str, Any]:
    from steadyrt.interface.typer_flags import parse_flags

    model, *flags = re.split(r"\s+(?=--)", text, maxsplit=1)
    # All flags in a command are the program's.
    if not flags or text.startswith("cmd:") or os.path.lexists(text):
        return text
    return {"model": model, "name": text, **parse_flags(flags[0], SIDE_OPTIONS.values())}
