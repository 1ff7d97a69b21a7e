"""`--html`, for every command that makes a record."""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import wraps
from typing import Any

import typer

import steadyrt
from steadyrt.cli.shared import Html, Page, exit_codes, wanted_page
from steadyrt.errors import InputError
from steadyrt.records.invocation import output_kinds, setting


def with_html(command: Callable[..., None]) -> Callable[..., None]:
    """Writes the page of whatever record the command shows, even after a failure."""

    @wraps(command)
    def reporting(*, html: str | None, **arguments: Any) -> None:
        from steadyrt.commands.public import kinds_by_path

        page = None if html is None else Page()
        with ExitStack() as stack:
            with exit_codes(arguments["debug"], arguments["as_json"]):
                kinds = kinds_by_path(command.__name__, arguments | {"html": html})
                stack.enter_context(setting(output_kinds, kinds))
                if html is not None:
                    _check(html, list(_paths(arguments.values())))
            stack.enter_context(setting(wanted_page, page))
            try:
                command(**arguments)
            finally:
                if page and page.record:
                    # The one JSON object has been printed.
                    with exit_codes(arguments["debug"], as_json=False):
                        steadyrt.report(page.record, html=html)

    signature = inspect.signature(command)
    parameters = list(signature.parameters.values())
    output = signature.parameters["output"]
    parameters.insert(parameters.index(output) + 1, output.replace(name="html", annotation=Html))
    reporting.__dict__["__signature__"] = signature.replace(parameters=parameters)
    reporting.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return reporting


def _paths(values: Iterable[Any]) -> Iterator[str]:
    """All that could name a file, as in "a.onnx --lock b", NAME:PATH or --flag=PATH."""
    for value in values:
        if isinstance(value, str):
            yield from map(os.path.realpath, filter(None, {value, *re.split(r"[\s:=,]", value)}))
        elif isinstance(value, list | tuple):
            yield from _paths(value)
        elif hasattr(value, "args"):
            context: typer.Context = value
            yield from _paths(context.args)


def _check(html: str, others: list[str]) -> None:
    """Before any work. Only the command knows all its inputs, but none of them is a page."""
    from steadyrt.commands.arguments import to_path
    from steadyrt.formats.files import check_destinations

    path = to_path(html)
    if os.path.realpath(path) in others:
        raise InputError(f"{path} is named twice, and --html would overwrite it. Use another name.")
    check_destinations([path], [])
