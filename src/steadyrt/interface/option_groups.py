"""Groups of options: for reading files, for a fleet, and for accuracy.

This module is imported for `--help`, so it imports NumPy and the readers only inside functions.
"""

import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct, structs

from steadyrt.errors import InputError
from steadyrt.formats.files import path_name
from steadyrt.interface.declarations import declared, to_list
from steadyrt.interface.values import Count, Error, Whole
from steadyrt.records.flag import Flag, Value
from steadyrt.records.options import DEFAULT_MAX_MIB, flags

if TYPE_CHECKING:
    from steadyrt.formats.tables.latencies import Hints
    from steadyrt.records.determinism import Tolerance


gate_flag = partial(Flag, panel="Pass or fail")

BISECT = gate_flag("For git bisect run: exit with 125 if the result is neither pass nor fail.")

MaxMib = Annotated[
    float, Meta(gt=0), Value("MIB", "a size above 0"), Flag("The most text to read from one file.")
]


def _to_pattern(given: Any) -> str:
    from steadyrt.formats.tables.log_table import PLACEHOLDER

    if len(PLACEHOLDER.findall(given)) != 1:
        raise ValueError
    return str(given)


def _to_unit(given: Any) -> str:
    from steadyrt.formats.tables.cells import parse_unit

    if unit := parse_unit(str(given)):
        return unit
    raise ValueError


def _to_mark(given: Any) -> str:
    if mark := {"point": ".", "comma": ",", ".": ".", ",": ","}.get(given):
        return mark
    raise ValueError


_PATTERN = (
    "the text around the number, with exactly one of {s}, {ms}, {us} and {ns} in its place, as "
    "in 'took {ms} ms'"
)

_table = partial(Flag, panel="Tables and logs of latencies")


class ReadingOptions(Struct, frozen=True):
    """How to read a user's files of latencies."""

    column: Annotated[
        str | None, Value("NAME", "", str), _table("The column to read: its heading or number.")
    ] = None
    pattern: Annotated[
        str | None, Value("TEXT", _PATTERN, _to_pattern), _table(f"For any log: {_PATTERN}.")
    ] = None
    unit: Annotated[
        str | None, Value("NAME", "s, ms, us or ns", _to_unit), _table("s, ms, us or ns.")
    ] = None
    decimal: Annotated[
        str | None, Value("MARK", "point or comma", _to_mark), _table("point or comma.")
    ] = None
    max_mib: MaxMib = DEFAULT_MAX_MIB

    def __post_init__(self) -> None:
        if self.pattern and (other := [n for n in ("column", "unit") if getattr(self, n)]):
            raise InputError(
                f"{flags(other)} would have no effect: --pattern gives the number and its unit."
            )

    def hints(self, files: Sequence[Path]) -> "Hints":
        from steadyrt.analysis.files.reading import hints_for_files
        from steadyrt.formats.tables.latencies import Hints

        hints = Hints(self.column, self.unit, self.decimal, self.pattern)
        return hints_for_files(hints, files, self.max_mib)


READING_OPTIONS = declared(ReadingOptions).keys()


def _to_devices(given: Any) -> list[int] | None:
    if (names := list(map(str, to_list(given)))) == ["all"]:
        return None
    if not names or not all(name.isdecimal() and len(name) < 5 for name in names):
        raise ValueError
    return list(dict.fromkeys(map(int, names)))


_fleet = partial(Flag, panel="Many GPUs and machines")


class FleetOptions(Struct, frozen=True):
    """Over which devices to spread the work."""

    devices: Annotated[
        list[int] | None,
        Value("N,...", "all, or GPUs as CUDA numbers them, such as 0,1", _to_devices),
        _fleet("Spread the work over these GPUs of each machine, or over all."),
    ] = None
    """None is all GPUs, or a machine's cores if the model runs on those."""
    scheduler: Annotated[
        Annotated[str, Meta(pattern=r"\S")] | None,
        Value("ADDRESS", "its address, such as tcp://HOST:8786"),
        _fleet("Spread the work over this Dask cluster. Use only one that you trust."),
    ] = None


FLEET_OPTIONS = declared(FleetOptions).keys()


def _to_reference(given: Any) -> str | bool:
    return given if isinstance(given, bool) else path_name(given)


class AccuracyOptions(Struct, frozen=True):
    """What a model's outputs are compared with, and how far they may differ."""

    reference: Annotated[
        str | bool | None,
        Value("MODEL", "the path of a model", _to_reference),
        gate_flag("The model with the correct outputs, on the CPU. Default: the same, or side A."),
    ] = None
    no_reference: Annotated[bool, gate_flag("Do not compare with a reference.")] = False
    atol: Annotated[Error | None, gate_flag("Allow this absolute error.")] = None
    rtol: Annotated[Error | None, gate_flag("Allow this relative error in addition.")] = None
    ulp: Annotated[Whole | None, gate_flag("Or allow this many units in the last place.")] = None

    def __post_init__(self) -> None:
        if self.no_reference and self.reference:
            raise InputError("Give --reference or --no-reference, not both.")

    @property
    def chosen_reference(self) -> str | bool:
        """Another model's name, True for the model itself, or False for no reference."""
        return not self.no_reference if self.reference is None else self.reference

    @property
    def tolerance(self) -> "Tolerance | None":
        from steadyrt.records.determinism import Tolerance

        if self.atol is None and self.rtol is None and self.ulp is None:
            return None
        return Tolerance(self.atol or 0.0, self.rtol or 0.0, self.ulp or 0)


def _to_function(given: Any) -> str:
    file, _, name = str(given).rpartition(":")
    if not (file.endswith(".py") and name.isidentifier()):
        raise ValueError
    if not Path(file).is_file():
        raise InputError(f"{file}, which --score names, does not exist.")
    return str(given)


def _to_agreement(given: Any) -> float:
    text = str(given).strip()
    if not 0 < (share := float(text.removesuffix("%")) / (100 if "%" in text else 1)) <= 1:
        raise ValueError
    return share


Cosine = Annotated[float, Meta(gt=0, le=1), Value("X", "a number such as 0.99, up to 1")]
_Agreement = Annotated[float, Value("SHARE", "a share such as 99% or 0.99", _to_agreement)]
_Function = Annotated[
    str, Value("FILE.py:NAME", "a function, as in metrics.py:recall", _to_function)
]
_Score = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]


class AccuracyLimits(Struct, frozen=True):
    """How similar outputs have to be to the reference's, as a whole. All given limits apply."""

    min_cosine: Annotated[
        Cosine | None, gate_flag("Accept outputs with this cosine similarity to the reference.")
    ] = None
    min_agreement: Annotated[
        _Agreement | None, gate_flag("Accept this share of the reference's --top-k largest.")
    ] = None
    top_k: Annotated[Count, gate_flag("How many of a row's largest elements to compare.")] = 1
    score: Annotated[
        _Function | None, gate_flag("A function of the outputs and the reference's outputs.")
    ] = None
    min_score: Annotated[_Score | None, gate_flag("Accept this mean result of --score.")] = None
    within_rounding: Annotated[
        bool, gate_flag("Accept only the errors that rounding in the build's precision explains.")
    ] = False

    def __post_init__(self) -> None:
        if self.min_score is not None and not self.score:
            raise InputError("--min-score needs the function that --score names.")

    def given_values(self) -> dict[str, Any]:
        defaults = structs.asdict(AccuracyLimits())
        return {name: v for name, v in structs.asdict(self).items() if v != defaults[name]}

    @property
    def is_gate(self) -> bool:
        """Whether a limit is given. --top-k and --score alone only say what to measure."""
        return bool(self.given_values().keys() - {"top_k", "score"})


LIMIT_OPTIONS = ("atol", "rtol", "ulp", *declared(AccuracyLimits))
NO_REFERENCE = AccuracyOptions(no_reference=True)


def refuse_unread(findings: Iterable[Any], paths: Iterable[Path]) -> bool:
    """Raise if one of the named files could not be read. The others have been shown."""
    from steadyrt.formats.files import path_text

    named = set(map(path_text, paths))
    for finding in findings:
        if finding.id == "unreadable-file" and finding.source in named:
            raise InputError(finding.message)
    return True
