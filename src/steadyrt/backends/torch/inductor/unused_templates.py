"""Keeps a replay from generating the Triton templates that it cannot choose.

Inductor generates about twenty templates for every product, which is a third of a rebuild of BERT.
Here, the first of several equal products still gets them all, and shows which ones the rest need.
"""

from typing import Any

from torch._inductor.select_algorithm import create_inputs_key

from steadyrt.backends.pinning import TacticRecorder
from steadyrt.backends.torch.inductor.keys import describe_choice

# A new fusion is timed with the fastest template. And with a single choice, Inductor would take
# another path, on which it asks no hook.
_FASTEST_KEPT = 2


class UnusedTemplates:
    def __init__(self, recorder: TacticRecorder, key_format: int) -> None:
        self._recorder, locked = recorder, recorder.locked
        # The keys of format 1, and those that extend another key, depend on all that is offered.
        depends = key_format == 1 or any(key.rpartition(" ")[0] in locked for key in locked)
        self._may_skip = bool(locked) and not depends
        self._new: dict[object, str] = {}
        """The description of each template since the last product, by its arguments."""
        self._unused: set[object] = set()

    def append(self, original: Any, template: Any, choices: list[Any], **given: Any) -> Any:
        """The hook for the function that generates one template."""
        if not self._may_skip:
            return original(template, choices, **given)
        plain = [pair for pair in given.items() if isinstance(pair[1], int | float | str)]
        inputs, size = create_inputs_key(given["input_nodes"]), str(given["layout"].size)
        if (arguments := (template.name, inputs, size, *plain)) in self._unused:
            return NotImplementedError("The lock does not use this template.")
        count, error = len(choices), original(template, choices, **given)
        if len(choices) > count:
            self._new[arguments] = describe_choice(choices[-1])
        return error

    def end_product(self, key: str, offered: set[str]) -> None:
        """Note which of a product's templates the lock does not need."""
        new, self._new = self._new, {}
        listed = self._recorder.candidates_ms.get(key, {})
        fastest = [one for one in listed if one in new.values()][:_FASTEST_KEPT]
        is_locked = key in self._recorder.locked and len(fastest) == _FASTEST_KEPT
        # Another version of PyTorch may offer other templates, and then has to time them all.
        if is_locked and listed.keys() <= offered:
            unused = offered.difference(self._recorder.locked.values(), fastest)
            self._unused |= {arguments for arguments, one in new.items() if one in unused}
