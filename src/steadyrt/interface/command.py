"""Makes a command's public function from its config class."""

import inspect
import os
from collections.abc import Callable, Mapping
from importlib import import_module
from numbers import Number
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from msgspec import NODEFAULT

from steadyrt._commands import COMMANDS
from steadyrt.interface.config import Config
from steadyrt.interface.declarations import declared, parse, refuse_unknown
from steadyrt.records.flag import Argument, Arguments, Flag

if TYPE_CHECKING:
    from steadyrt.interface.context import Context

Result = TypeVar("Result", covariant=True)
_Parameter = inspect.Parameter
_KINDS = {
    Argument: _Parameter.POSITIONAL_OR_KEYWORD,
    Arguments: _Parameter.VAR_POSITIONAL,
    Flag: _Parameter.KEYWORD_ONLY,
}


class Command(Generic[Result]):
    """A public function, such as `steadyrt.lock`, made from the folder of that name in `commands`.

    It checks its keywords against `LockConfig` of `api.py`, and calls `run` of `run.py`. Its
    docstring is the command's summary, followed by the body of the config class's docstring.
    """

    def __init__(self, name: str) -> None:
        self._package = f"steadyrt.commands.{name}"
        api = import_module(f"{self._package}.api")
        self.config: type[Config] = getattr(api, f"{name.title()}Config")
        self.kind, self.summary = self.config.record_kind or name, COMMANDS[name]
        self.__name__ = self.__qualname__ = name
        self.__doc__ = "\n".join([self.summary, *(self.config.__doc__ or "").splitlines()[1:]])

    def __repr__(self) -> str:
        return f"steadyrt.{self.__name__}{self.__signature__}"

    @property
    def __signature__(self) -> inspect.Signature:
        parameters = [_Parameter("progress", _Parameter.KEYWORD_ONLY, default=False)]
        for name, option in declared(self.config).items():
            default = _Parameter.empty if option.default is NODEFAULT else option.default
            kind = _KINDS[type(option.flag)]
            parameters.append(_Parameter(name, kind, default=default))
        return inspect.Signature(sorted(parameters, key=lambda parameter: parameter.kind))

    def __call__(self, *arguments: Any, **keywords: Any) -> Result:
        from steadyrt.interface.context import Context

        refuse_unknown(keywords, (signature := self.__signature__).parameters)
        bound = signature.bind(*arguments, **keywords).arguments
        progress, call = bound.pop("progress", False), _spelled(self.__name__, arguments, keywords)
        config = parse(self.config, bound)
        return self.run(config, Context(config, self.kind, progress=progress, call=call))

    def run(self, config: Config, context: "Context") -> Result:
        run: Callable[[Config, Context], Result] = import_module(f"{self._package}.run").run
        return context.call(lambda: run(config, context))


def _spelled(name: str, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> str:
    named = (f"{k}={_literal(v, k == 'inputs')}" for k, v in keywords.items() if v is not None)
    return f"steadyrt.{name}({', '.join([*map(_literal, arguments), *named])})"


def _literal(value: Any, is_input: bool = False) -> str:
    """Return a value as Python code. An input's values, a function or a record become `...`."""
    if isinstance(value, str | os.PathLike):
        return repr(str(os.fspath(value)))
    if isinstance(value, Mapping):
        pairs = (f"{k!r}: {_literal(v, is_input or k == 'inputs')}" for k, v in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple) and (
        not is_input or all(isinstance(part, str | os.PathLike) for part in value)
    ):
        return f"[{', '.join(map(_literal, value))}]"
    return str(value) if value is None or isinstance(value, Number) else "..."
