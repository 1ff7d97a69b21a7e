"""Reads the options that a class declares, and checks a caller's keywords against them."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Struct, structs

from steadyrt.errors import InputError
from steadyrt.formats.files import path_name
from steadyrt.formats.shapes import format_shapes, parse_shapes
from steadyrt.records.flag import Argument, Flag, Value
from steadyrt.records.options import CACHE_OPTIONS, PROGRAM_OPTIONS, Options, flags

S = TypeVar("S", bound=Struct)
_PATH_OPTIONS = {*CACHE_OPTIONS, *PROGRAM_OPTIONS}


class Only(NamedTuple):
    """Marks a group of options of which a command takes only some."""

    names: tuple[str, ...]


class Option(NamedTuple):
    name: str
    annotation: Any
    default: Any
    """`msgspec.NODEFAULT` if the option is required."""
    flag: Flag
    value: Value
    base: type
    """`bool`, `int` or `float`. For all other values, `str`."""

    @property
    def has_choices(self) -> bool:
        return any(get_origin(part) is Literal for part in _parts(self.annotation))

    def read(self, given: Any) -> Any:
        """Return the checked value."""
        # A NumPy number has no axes.
        plain = given.item() if getattr(given, "shape", None) == () else given
        try:
            if self.value.parse:
                return self.value.parse(plain)
            return msgspec.convert(plain, self.annotation)
        except (TypeError, ValueError, msgspec.ValidationError) as error:
            name = f"The {self.name}" if isinstance(self.flag, Argument) else flags([self.name])
            hint = f"Give {self.value.expected}" if self.value.expected else error
            raise InputError(f"{name} cannot be {given!r:.200}. {hint}.") from None


@cache
def declared(config: type[Struct]) -> dict[str, Option]:
    """Return a class's options by name. A field that is a `Struct` is a group, and adds its own."""
    own, grouped = {}, dict[str, Option]()
    for field in structs.fields(config):
        parts = list(_parts(field.type))
        if flag := _first(Flag, parts):
            factory = field.default_factory
            default = field.default if factory is msgspec.NODEFAULT else factory()
            own[field.name] = Option(field.name, field.type, default, flag, *_value(parts))
        elif group := _group(field.type):
            only, options = _first(Only, parts), declared(group)
            grouped |= {name: options[name] for name in (only.names if only else options)}
    return own | grouped


def parse(config: type[S], keywords: Mapping[str, Any]) -> S:
    """Return the config that the keywords ask for. None stands for an option's default."""
    options = declared(config)
    refuse_unknown(keywords, options)
    given = {name: value for name, value in keywords.items() if value is not None}
    values: dict[str, Any] = {"given": given} if "given" in config.__struct_fields__ else {}
    for field in structs.fields(config):
        if field.name in options and (field.name in given or field.required):
            values[field.name] = options[field.name].read(given.get(field.name))
        elif field.name not in options and (group := _group(field.type)):
            own = {name: value for name, value in given.items() if name in declared(group)}
            values[field.name] = to_options(own) if group is Options else parse(group, own)
    return config(**values)


def refuse_unknown(keywords: Mapping[str, Any], known: Mapping[str, Any]) -> None:
    for name in keywords.keys() - known.keys():
        close = difflib.get_close_matches(name, known, 1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(f"There is no option {name!r}.{hint}")


def to_options(keywords: Mapping[str, Any]) -> Options:
    """Return the model's options. Shapes, plugins and provider options have several spellings."""
    given = {name: _usual_form(name, value) for name, value in keywords.items()}
    options = parse(Options, given)
    for name in CACHE_OPTIONS:
        if (path := getattr(options, name)) and not os.path.isfile(path):  # noqa: PTH113
            raise InputError(f"The {name.replace('_', ' ')} {path} does not exist.")
    return options


def _usual_form(name: str, value: Any) -> Any:
    listed = value if isinstance(value, list | tuple) else [value]
    if value is None:
        return None
    if name.endswith("shapes"):
        return to_shapes(value)
    if name.endswith("plugins"):
        return [path_name(str(path)) for path in listed]
    if name == "provider_options" and isinstance(value, Mapping):
        return {key: str(setting) for key, setting in value.items()}
    if name == "provider_options":
        if bad := [entry for entry in listed if "=" not in str(entry)]:
            raise InputError(f"--provider-options takes KEY=VALUE, not {bad[0]!r}.")
        return dict(str(entry).split("=", 1) for entry in listed)
    is_path = isinstance(value, os.PathLike) or (name in _PATH_OPTIONS and value == "")
    return path_name(value) if is_path else value


def to_shapes(given: Any) -> str:
    """Return shapes as checked text, from text, several texts, or a dict of sizes by name."""
    if isinstance(given, Mapping):
        sizes = {name: v if hasattr(v, "__len__") else [v] for name, v in given.items()}
        given = format_shapes(sizes)
    text = ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    parse_shapes(text)
    return text


def to_list(given: Any) -> list[Any]:
    """Return the entries of a value, of text with commas, or of a sequence of either."""
    entries = given if isinstance(given, list | tuple | range) else [given]
    split = (re.split(r"\s*,\s*", e.strip()) if isinstance(e, str) else [e] for e in entries)
    return [part for parts in split for part in parts]


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    if get_origin(annotation) in (Annotated, Union, UnionType):
        for part in get_args(annotation):
            yield from _parts(part)


def _first(kind: type, parts: list[Any]) -> Any:
    return next((part for part in parts if isinstance(part, kind)), None)


def _group(annotation: Any) -> type[Struct] | None:
    classes = (part for part in _parts(annotation) if hasattr(part, "__struct_fields__"))
    return next(classes, None)


def _value(parts: list[Any]) -> tuple[Value, type]:
    """Return how a type's values are written, and the type that the command line reads."""
    value = _first(Value, parts)
    if value and value.parse:
        return value, str
    for choices in (get_args(part) for part in parts if get_origin(part) is Literal):
        return Value("NAME", f"{', '.join(choices[:-1])} or {choices[-1]}"), str
    base = next((part for part in parts if part in (bool, int, float)), str)
    if base is int and not value and (limits := _first(msgspec.Meta, parts)):
        upper = f" to {limits.le:,}" if limits.le else ""
        return Value("N", f"a whole number, from {limits.ge}{upper}"), int
    return value or Value({int: "N", float: "X"}.get(base, "NAME")), base
