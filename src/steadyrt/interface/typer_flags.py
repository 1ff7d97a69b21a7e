"""Declared options as the flags that Typer reads."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

import typer
from msgspec import NODEFAULT
from typer.main import get_command

from steadyrt.errors import InputError
from steadyrt.interface.declarations import Option
from steadyrt.records.flag import REPEATABLE, Argument
from steadyrt.records.options import flags


def with_flags(function: Callable[..., Any], options: Iterable[Option]) -> Callable[..., Any]:
    """Give a function the signature from which Typer reads its flags."""
    parameters = [_parameter(option) for option in options if option.flag.help]
    function.__dict__["__signature__"] = inspect.Signature(parameters)
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return function


def given_flags(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of the flags that the user gave."""
    return {name: value for name, value in values.items() if value not in (None, [], ())}


def parse_flags(text: str, options: Iterable[Option]) -> dict[str, Any]:
    """Return the flags within one quoted argument, as Python keywords."""
    from steadyrt.processes import split_command

    app = typer.Typer(add_completion=False)
    app.command(add_help_option=False)(with_flags(lambda: None, options))
    try:
        return given_flags(get_command(app).make_context("", split_command(text)).params)
    except Exception as error:  # Typer's own errors move between its releases.
        cause = getattr(error, "format_message", error.__str__)()
        raise InputError(f"Cannot read the flags {text!r}: {cause}") from error


def _parameter(option: Option) -> inspect.Parameter:
    """Return an option as Typer declares it. A flag that is not given has the value None."""
    flag, spelling = option.flag, flags([option.name])
    kind, metavar = flag.cli_type or option.base, flag.metavar or option.value.metavar
    if isinstance(flag, Argument):
        marker = typer.Argument(metavar=metavar, help=flag.help, show_default=False)
    else:
        if flag.negatable or option.default is True:
            spelling += f"/--no-{spelling[2:]}"
        marker = typer.Option(
            *([spelling, "-o"] if option.name == "output" else [spelling]),
            metavar=metavar,
            help=_help(option),
            rich_help_panel=flag.panel,
            show_default=False,
        )
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if option.default is NODEFAULT else None,
        annotation=Annotated[kind | None, marker],
    )


def _help(option: Option) -> str:
    parts, default = [option.flag.help], option.default
    if option.has_choices:
        parts.append(f"One of {option.value.expected}.")
    if option.flag.cli_type == REPEATABLE:
        parts.append("Repeatable.")
    if type(default) in (int, float):
        shown = f"{default * 100:g}%" if option.value.metavar == "PERCENT" else f"{default:g}"
        parts.append(f"Default: {shown}.")
    return " ".join(parts)
