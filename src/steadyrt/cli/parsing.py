"""Typer's parser, with a short help and a full one, and with errors as JSON."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from typer.core import TyperCommand, TyperOption

_HELP_ALL = "--help-all"


def without_metavars(parameters: list[Any]) -> list[Any]:
    # Typer would print `--fp16 <bool>`, and then refuse `--fp16 true`.
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    return parameters


@contextmanager
def usage_errors(arguments: Sequence[str]) -> Iterator[None]:
    as_json = "--json" in arguments
    try:
        yield
    except Exception as error:  # Typer's own errors move between its releases.
        usage: Any = error
        if as_json and hasattr(error, "format_message"):
            print_error_as_json(error, "bad-input", usage.format_message())
        raise


class CommandParser(TyperCommand):
    common: Sequence[str] = ()
    """The options that `--help` shows. If there are none, it shows all."""

    def get_params(self, ctx: Any) -> list[Any]:
        return without_metavars(super().get_params(ctx))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta[_HELP_ALL] = _HELP_ALL in args
        args = ["--help" if word == _HELP_ALL else word for word in args]
        with usage_errors(args):
            return super().parse_args(ctx, args)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        if self.common and not ctx.meta.get(_HELP_ALL):
            options = {one.name: one for one in self.params if isinstance(one, TyperOption)}
            shown = [options[name] for name in self.common]
            for option in shown:
                option.rich_help_panel = None
            self.params = [one for one in self.params if one.name not in options] + list(shown)
            self.epilog = f"{self.epilog}\n\n{_HELP_ALL} lists all {len(options)} options."
        super().format_help(ctx, formatter)


def print_error_as_json(error: BaseException, finding_id: str, message: str) -> None:
    from msgspec import to_builtins

    from steadyrt.formats.privacy import anonymous_copy
    from steadyrt.records.finding import Finding

    findings = getattr(error, "findings", ()) or [Finding(finding_id, "error", message, "")]
    print(json.dumps({"findings": to_builtins(anonymous_copy(list(findings)))}))
