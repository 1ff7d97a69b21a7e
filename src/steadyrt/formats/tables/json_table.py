"""Reads tables from JSON, JSON lines, and lists as Python and NumPy print them."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from steadyrt.errors import InputError
from steadyrt.formats.json_text import Members, parse_json
from steadyrt.formats.tables.headings import TIMES, Heading, read_heading
from steadyrt.formats.tables.table import MAX_COLUMNS, SAMPLE_ROWS, RawTable, blocks
from steadyrt.formats.text_file import TextFile

_Record = dict[str, str]
_MAX_TABLES = 50
_WRAPPERS = re.compile(
    r"(?:np\.)?(?:array|tensor|float\d\d)\(|,\s*(?:dtype|device)=[\w.:']+|[()\[\]]"
)
_LIST_START = re.compile(r"\[|(?:np\.)?\w{1,9}\(|(?:[-+\d.e]{1,30}[,;\s]+){4}[^\n]*\Z")
_NOT_IN_LIST = re.compile(r"[^-+\d.,;\seEnaif]")


def read_list(name: str, text: str) -> RawTable | None:
    """Read numbers in brackets or on one line."""
    if not _LIST_START.match(text.strip()) or re.search(r"[\d.]\][\s,]*\[|\]\s+[-\d]", text):
        return None
    values = _WRAPPERS.sub(" ", text)
    if _NOT_IN_LIST.search(values):
        return None
    if "..." in values:
        raise InputError(f"{name} contains a shortened array, with '...' for most of its values.")
    values = values.replace(";", " ") if ";" in values else values.replace(",", " ")
    cut = text.count("[") > text.count("]")
    values = values.rstrip("-+.eE0123456789") if cut else values

    def rows() -> Iterator[Sequence[str]]:
        for block in blocks(values, separator=" "):
            yield from zip(block.split())

    return RawTable([Heading()], rows, decimal=None if ";" in text else ".", damaged=cut)


def read_json_tables(file: TextFile) -> list[RawTable]:
    """Return a table for each array, or for the lines. Call `check_depth` first."""
    text = file.text.lstrip()
    start = int(text[0] == "[")
    members = Members(text, start)
    first = list(islice(members, SAMPLE_ROWS))
    if not start and len(first) < 2:
        # With no complete object, `parse_json` says where the text is damaged.
        return _nested(first[0] if first else parse_json(file))
    # The items may be runs that each have a list of times. Only then are they all kept.
    have_lists = any(isinstance(item, dict) and any(_arrays(item)) for item in first)
    rest = deque(members if not members.complete else (), maxlen=None if have_lists else 0)
    table = _table(lambda: map(_scalars, Members(text, start)), "")
    table.damaged = not members.complete and bool(start or text[members.position :].strip())
    return [table, *(_nested([*first, *rest])[1:] if have_lists else [])]


def _nested(document: Any) -> list[RawTable]:
    arrays: dict[str, list[tuple[_Record, list[Any]]]] = defaultdict(list)
    for path, labels, items in _arrays(document):
        arrays[path].append((labels, items))
    paths = list(islice(arrays, _MAX_TABLES))
    tables = [_table(partial(_records, path, arrays[path]), path) for path in paths]
    counts = Counter(heading.text for table in tables for heading in table.headings)
    for path, table in zip(paths, tables, strict=True):
        for column in table.columns_with(*TIMES):
            if counts[(heading := table.headings[column]).text] > 1:
                table.headings[column] = heading._replace(text=f"{path}.{heading.text}")
    return tables


def _arrays(
    value: Any, path: str = "", labels: _Record | None = None
) -> Iterator[tuple[str, _Record, list[Any]]]:
    """Yield each array with its path, and with the labels in the objects around it."""
    if isinstance(value, list):
        yield path, labels or {}, value
        for item in value:
            if isinstance(item, dict):
                yield from _arrays(item, path, labels)
    elif isinstance(value, dict):
        inner = {key: child for key, child in value.items() if isinstance(child, dict | list)}
        scalars = (key for key in value if inner and key not in inner)
        added = {key: str(value[key]) for key in scalars if _is_label(key, value[key])}
        paths = {f"{path}.{key}".lstrip("."): _as_list(child) for key, child in inner.items()}
        lists = {key: child for key, child in paths.items() if _is_scalar_list(child)}
        if len(lists) > 1 and len(set(map(len, lists.values()))) == 1:
            # Lists of one length are the columns of one table.
            rows = [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
            paths = {key: paths[key] for key in paths if key not in lists} | {f"{path}.*": rows}
        for key, child in paths.items():
            yield from _arrays(child, key, (labels or {}) | added)


def _as_list(value: Any) -> Any:
    """Return a list for a column that pandas saved as an object with row numbers as keys."""
    is_column = isinstance(value, dict) and [*value] == [*map(str, range(len(value)))]
    return [*value.values()] if is_column else value


def _is_scalar_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and not isinstance(value[0], dict | list)


def _is_label(key: str, value: Any) -> bool:
    role = read_heading(key).role
    return role == "setting" or (isinstance(value, str) and role not in TIMES)


def _records(path: str, arrays: list[tuple[_Record, list[Any]]]) -> Iterator[_Record]:
    for number, (labels, items) in enumerate(arrays, 1):
        run = {"run": str(number)} if len(arrays) > 1 else {}
        for item in items:
            yield labels | run | _scalars(item, "" if isinstance(item, dict) else path)


def _scalars(value: Any, path: str = "") -> _Record:
    if isinstance(value, list):
        value = dict(enumerate(value[:MAX_COLUMNS], 1)) if not path else {}
    if not isinstance(value, dict):
        # A line break within a string comes from a terminal that wrapped the line.
        return {path.replace("\n", ""): "" if value is None else str(value).replace("\n", "")}
    pairs = (_scalars(child, f"{path}.{key}".lstrip(".")).items() for key, child in value.items())
    return {key: cell for items in pairs for key, cell in items}


def _table(records: Callable[[], Iterable[_Record]], path: str) -> RawTable:
    keys = list({key: None for row in islice(records(), SAMPLE_ROWS) for key in row})[:MAX_COLUMNS]

    def rows() -> Iterator[Sequence[str]]:
        return ([record.get(key, "") for key in keys] for record in records())

    headings = [read_heading(key) for key in keys]
    if path not in keys and (role := read_heading(path).role) in ("layer", "kernel"):
        headings = [h._replace(role=role) if h.text == "name" else h for h in headings]
    return RawTable(headings, rows, decimal=".")
