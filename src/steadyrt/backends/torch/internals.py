"""Every use of PyTorch's private interfaces."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode

OnOperator = Callable[[Any, tuple[Any, ...], dict[str, Any], Any], None]


def after_each_operator(tell: OnOperator) -> AbstractContextManager[Any]:
    """Within it, `tell` gets each operator of this thread with its arguments and its result."""

    class Mode(TorchDispatchMode):  # type: ignore[misc]
        supports_higher_order_operators = True

        def __torch_dispatch__(
            self, operator: Any, _: Any, args: tuple[Any, ...] = (), kwargs: Any = None
        ) -> Any:
            result = operator(*args, **(kwargs or {}))
            tell(operator, args, kwargs or {}, result)
            return result

    return Mode()
