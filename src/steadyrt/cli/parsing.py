"""Typer's commands, with help that shows no value beside a switch, and usage errors as JSON."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

from steadyrt.cli.shared import BAD_INPUT, print_error_as_json


def _unlabelled(parameters: list[Any]) -> list[Any]:
    # Typer would print `--fp16 <bool>`, and then refuse `--fp16 true`.
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    return parameters


@contextmanager
def _usage_errors(as_json: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Typer's own errors move between its releases.
        usage: Any = error
        if as_json and getattr(error, "exit_code", None) == BAD_INPUT:
            print_error_as_json(error, "bad-input", usage.format_message())
        raise


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _unlabelled(super().get_params(ctx))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _usage_errors("--json" in args):
            return super().parse_args(ctx, args)


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _unlabelled(super().get_params(ctx))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _usage_errors("--json" in args):
            return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        with _usage_errors("--json" in args):
            return super().resolve_command(ctx, args)
