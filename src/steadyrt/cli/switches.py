"""Help that shows no value beside a flag that takes none."""

from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption


def _unlabelled(parameters: list[Any]) -> list[Any]:
    # Typer would print `--fp16 <bool>`, and then refuse `--fp16 true`.
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    return parameters


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _unlabelled(super().get_params(ctx))


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _unlabelled(super().get_params(ctx))
