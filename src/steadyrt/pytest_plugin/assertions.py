"""What the `steadyrt_assert` fixture offers."""

from __future__ import annotations

import hashlib
import re
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import pytest

import steadyrt
from steadyrt.errors import InputError, MismatchError, RunError
from steadyrt.interface.values import to_share
from steadyrt.pytest_plugin import FIXTURE, Undecided

if TYPE_CHECKING:
    from steadyrt import Comparison, Determinism, Rebuild
    from steadyrt.commands.compare.sides import GivenSide
    from steadyrt.formats.files import PathLike

Result = TypeVar("Result", "Comparison", "Determinism", "Rebuild")
_NAME_LENGTH = 100
_BRIEF_RUN_S = 0.01

__tracebackhide__ = True


class Assertions:
    """Each method returns its record. A regression raises `AssertionError`, bad input
    `steadyrt.InputError`, and a failed build or run `steadyrt.RunError`."""

    def __init__(
        self, item: pytest.Item, undecided: Undecided, folder: Path | None, *, is_alone: bool
    ) -> None:
        self._item, self._undecided, self._folder = item, undecided, folder
        self._is_alone, self._numbers = is_alone, count(1)
        try:
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--steadyrt-records cannot be {folder}: {error.strerror}.") from None

    def not_slower(
        self,
        model: GivenSide,
        *,
        than: GivenSide,
        by: float | str = "2%",
        undecided: Undecided | None = None,
        **keywords: Any,
    ) -> Comparison:
        """Assert that a slowdown of over `by` is ruled out. Other keywords go to `compare`.

        Accuracy limits among them have to be met too.
        """
        policy = self._policy(undecided)
        if not self._is_alone:
            remedy = f"Make {FIXTURE} an argument of the test, and they wait for it; or pass -n 0."
            if sys.platform == "win32":
                remedy = "On Windows they cannot wait for it, so pass -n 0."
            raise InputError(f"Other workers of pytest-xdist would disturb the timing. {remedy}")
        # compare aims at half its margin, and a quarter of the limit leaves an equal model room.
        if share := _limit(by):
            keywords.setdefault("margin", f"{share * 50}%")
        record = self._run(partial(steadyrt.compare, than, model, fail_if_slower=by, **keywords))
        assert record.gate
        if record.gate.passed:
            return self._conclude(record, None, policy)
        why = next(found for found in record.findings if found.id.startswith("gate-")).message
        if record.gate.passed is False:
            is_accurate = all(
                not s.accuracy or s.accuracy.passed is not False for s in record.sides
            )
            if is_accurate and record.verdict == "slower" and record.ratio.value > 1 + share:
                slowdown = f"{record.ratio.value - 1:.1%}"
                why = f"It is slower by about {slowdown}, and the limit is {share * 100:g}%."
            raise _failure(why, record)
        return self._conclude(record, _clause(why), policy)

    def same_outputs(
        self,
        model: GivenSide,
        *,
        as_: GivenSide,
        undecided: Undecided | None = None,
        **keywords: Any,
    ) -> Comparison:
        """Assert that the outputs are those of `as_`: within rounding, or the given limits.

        Other keywords go to `compare`. The times in the record are too short to mean anything.
        """
        from steadyrt.commands.compare.api import ACCURACY_GATES
        from steadyrt.commands.compare.output_text import output_facts

        policy = self._policy(undecided)
        if keywords.get("fail_if_slower") is not None:
            raise InputError("same_outputs judges no times. Give the limits to not_slower.")
        if all(keywords.get(name) is None or keywords[name] is False for name in ACCURACY_GATES):
            keywords["within_rounding"] = True
        brief: dict[str, Any] = {"builds": 1, "runs": 1, "interleave": False, "telemetry": False}
        if not all(map(_is_program, (as_, model))):
            brief["run_time"] = _BRIEF_RUN_S
        record = self._run(partial(steadyrt.compare, as_, model, **brief | keywords))
        lines = [f"{side.label}: {side.name}" for side in record.sides]
        lines += [
            f"{label}: {text}" if label else f"  {text}"
            for label, text in output_facts(record)
            if text
        ]
        judged = {side.label: side.accuracy for side in record.sides if side.accuracy}
        for label, accuracy in judged.items():
            if accuracy.passed is False:
                raise AssertionError("\n".join([f"{label}: {accuracy.reason}", "", *lines]))
        doubts = (f"{label}: {one.reason}" for label, one in judged.items() if not one.passed)
        return self._conclude(record, _clause(next(doubts, "")), policy, "\n".join(lines))

    def deterministic(
        self,
        model: PathLike,
        *,
        require: str | Sequence[str] = "all",
        undecided: Undecided | None = None,
        **keywords: Any,
    ) -> Determinism:
        """Assert that the required levels are exact. Other keywords go to `determinism`."""
        policy = self._policy(undecided)
        if not require:
            raise InputError("require cannot be empty. Name some levels, or all.")
        record = self._run(partial(steadyrt.determinism, model, require=require, **keywords))
        assert record.gate
        gate = record.gate
        if gate.differing:
            raise _failure(f"Its outputs differ by {', '.join(gate.differing)}.", record)
        doubt = f"{', '.join(gate.undecided)} could not be tried"
        return self._conclude(record, None if gate.passed else doubt, policy)

    def matches_lock(
        self,
        model: PathLike,
        *,
        lock: PathLike,
        undecided: Undecided | None = None,
        **keywords: Any,
    ) -> Rebuild:
        """Assert that a rebuild is the locked build. Other keywords go to `build`."""
        policy = self._policy(undecided)
        keywords.setdefault("load", False)
        record = self._run(partial(steadyrt.build, model, lock=lock, **keywords))
        doubt = "the bits of its outputs could not be compared with the lock's"
        return self._conclude(record, None if record.same_bits else doubt, policy)

    def _policy(self, given: Undecided | None) -> Undecided:
        if given not in (None, *get_args(Undecided)):
            choices = ", ".join(get_args(Undecided))
            raise InputError(f"undecided cannot be {given!r}. Choose from: {choices}.")
        return given or self._undecided

    def _run(self, command: Callable[[], Result]) -> Result:
        try:
            record = command()
        except InputError as error:
            raise error.with_traceback(None) from None
        except RunError as error:
            if error.record:
                self._keep(error.record)
            if isinstance(error, MismatchError) and error.record:
                raise _failure(str(error), error.record) from None
            raise
        self._keep(record)
        return record

    def _keep(self, record: Any) -> None:
        if self._folder:
            name = f"{_file_stem(self._item.nodeid)}-{next(self._numbers)}.json.gz"
            steadyrt.save(record, self._folder / name)

    def _conclude(
        self, record: Result, doubt: str | None, policy: Undecided, text: str = ""
    ) -> Result:
        text = text or steadyrt.to_text(record)
        if doubt and policy == "fail":
            hint = "--steadyrt-undecided says whether that fails a test."
            raise AssertionError(f"Undecided: {doubt}.\n{hint}\n\n{text}")
        self._item.add_report_section("call", "steadyrt", text)
        if doubt and policy == "skip":
            pytest.skip(f"Undecided: {doubt}.")
        if doubt:
            warnings.warn(f"Undecided: {doubt}.", stacklevel=3)
        return record


def _is_program(side: GivenSide) -> bool:
    return str(side.get("model") if isinstance(side, Mapping) else side).startswith("cmd:")


def _clause(sentence: str) -> str:
    """Return a sentence as a part of another. A side's label keeps its capital."""
    start = sentence[:1] if re.match(r"[A-Z]:", sentence) else sentence[:1].lower()
    return start + sentence[1:].removesuffix(".")


def _limit(by: float | str) -> float:
    try:
        return to_share(by, zero=True)
    except ValueError:
        raise InputError(f"by cannot be {by!r}. Give a percentage, such as 0.5%.") from None


def _failure(headline: str, record: Any) -> AssertionError:
    return AssertionError(f"{headline}\n\n{steadyrt.to_text(record)}")


def _file_stem(test_id: str) -> str:
    """Return a file name. Its digest separates ids that differ only in case or punctuation."""
    readable = re.sub(r"\W+", "-", test_id, flags=re.ASCII)[-_NAME_LENGTH:].strip("-")
    return f"{readable}-{hashlib.sha256(ascii(test_id).encode()).hexdigest()[:8]}"
