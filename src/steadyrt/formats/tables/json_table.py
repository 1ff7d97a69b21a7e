"""Tables in JSON, in JSON lines, and in lists as Python and NumPy print them."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from steadyrt.errors import InputError
from steadyrt.formats.json_text import Members, parse_json
from steadyrt.formats.tables.headings import TIMES, Heading, read_heading
from steadyrt.formats.tables.table import MAX_COLUMNS, SAMPLE_ROWS, Table, blocks
from steadyrt.formats.text_file import TextFile

_Record = dict[str, str]
_MOST_TABLES = 50
_WRAPPERS = re.compile(
    r"(?:np\.)?(?:array|tensor|float\d\d)\(|,\s*(?:dtype|device)=[\w.:']+|[()\[\]]"
)
_LIST_START = re.compile(r"\[|(?:np\.)?\w{1,9}\(|(?:[-+\d.e]{1,30}[,;\s]+){4}[^\n]*\Z")
_NOT_IN_LIST = re.compile(r"[^-+\d.,;\seEnaif]")


def read_list(name: str, text: str) -> Table | None:
    """Read numbers in brackets or on one line."""
    if not _LIST_START.match(text.strip()) or re.search(r"[\d.]\][\s,]*\[|\]\s+[-\d]", text):
        return None
    bare = _WRAPPERS.sub(" ", text)
    if _NOT_IN_LIST.search(bare):
        return None
    if "..." in bare:
        raise InputError(f"{name} holds a shortened array, with '...' for most of its values.")
    bare = bare.replace(";", " ") if ";" in bare else bare.replace(",", " ")
    cut = text.count("[") > text.count("]")
    bare = bare.rstrip("-+.eE0123456789") if cut else bare

    def rows() -> Iterator[Sequence[str]]:
        for block in blocks(bare, separator=" "):
            yield from zip(block.split())

    return Table([Heading()], rows, decimal=None if ";" in text else ".", damaged=cut)


def read_json_tables(file: TextFile) -> list[Table]:
    """Return a table for each array, or for the lines. Call `check_depth` first."""
    text = file.text.lstrip()
    start = int(text[0] == "[")
    members = Members(text, start)
    first = list(islice(members, SAMPLE_ROWS))
    if not start and len(first) < 2:
        # With no whole object, `parse_json` says where the text is damaged.
        return _nested(first[0] if first else parse_json(file))
    # The items may be runs that each hold a list of times. Only then are they all kept.
    hold_lists = any(isinstance(item, dict) and any(_arrays(item)) for item in first)
    rest = deque(members if not members.complete else (), maxlen=None if hold_lists else 0)
    table = _table(lambda: map(_scalars, Members(text, start)), "")
    table.damaged = not members.complete and bool(start or text[members.position :].strip())
    return [table, *(_nested([*first, *rest])[1:] if hold_lists else [])]


def _nested(document: Any) -> list[Table]:
    arrays: dict[str, list[tuple[_Record, list[Any]]]] = defaultdict(list)
    for path, labels, items in _arrays(document):
        arrays[path].append((labels, items))
    paths = list(islice(arrays, _MOST_TABLES))
    tables = [_table(partial(_records, path, arrays[path]), path) for path in paths]
    counts = Counter(heading.text for table in tables for heading in table.headings)
    for path, table in zip(paths, tables, strict=True):
        table.headings = [
            one._replace(text=f"{path}.{one.text}")
            if one.role in TIMES and counts[one.text] > 1
            else one
            for one in table.headings
        ]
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
        own = {
            key: str(child)
            for key, child in value.items()
            if inner and key not in inner and _is_label(key, child)
        }
        paths = {f"{path}.{key}".lstrip("."): _as_list(child) for key, child in inner.items()}
        lists = {key: child for key, child in paths.items() if _holds_scalars(child)}
        if len(lists) > 1 and len(set(map(len, lists.values()))) == 1:
            # Lists of one length are the columns of one table.
            rows = [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
            paths = {key: paths[key] for key in paths if key not in lists} | {f"{path}.*": rows}
        for key, child in paths.items():
            yield from _arrays(child, key, (labels or {}) | own)


def _as_list(value: Any) -> Any:
    """pandas saves a column as an object whose keys are the numbers of the rows."""
    is_column = isinstance(value, dict) and [*value] == [*map(str, range(len(value)))]
    return [*value.values()] if is_column else value


def _holds_scalars(value: Any) -> bool:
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


def _table(records: Callable[[], Iterable[_Record]], path: str) -> Table:
    keys = list({key: None for one in islice(records(), SAMPLE_ROWS) for key in one})[:MAX_COLUMNS]

    def rows() -> Iterator[Sequence[str]]:
        return ([record.get(key, "") for key in keys] for record in records())

    headings = [read_heading(key) for key in keys]
    if path and path not in keys and read_heading(path).role in ("layer", "kernel"):
        named = read_heading(path).role
        headings = [one._replace(role=named) if one.text == "name" else one for one in headings]
    return Table(headings, rows, decimal=".")
