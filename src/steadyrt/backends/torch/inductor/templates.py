"""The choices for a product or a convolution: its kernel, its fusions and its padding.

Each hook receives the function that it replaces, and then that function's arguments.
"""

import inspect
import re
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from types import SimpleNamespace
from typing import Any

from torch._inductor import ir, scheduler
from torch._inductor.select_algorithm import ExternKernelCaller
from torch._inductor.virtualized import V

from steadyrt.backends.pinning import TacticRecorder, shortlist
from steadyrt.backends.torch.inductor.keys import Keys, describe_choice, digest, output_shape
from steadyrt.backends.torch.inductor.unused_templates import UnusedTemplates
from steadyrt.backends.torch.internals import module_path
from steadyrt.errors import InputError

UNFUSED, _FUSED = "apart", "together"
PADDING = {True: "padded", False: "as it is"}


def _by_description(choices: list[Any]) -> dict[str, Any]:
    return {describe_choice(choice): choice for choice in reversed(choices)}


def _recall(recorder: TacticRecorder, key: str, offered: Iterable[str]) -> tuple[str, str | None]:
    """Return the key and its choice. A place that does not offer that choice gets its own key."""
    offered = sorted(offered)
    if recorder.recall(key) not in (None, *offered):
        key = f"{key} {digest(offered)}"
    return key, choice if (choice := recorder.recall(key)) in offered else None


def _in_module(what: str, nodes: Iterable[Any]) -> str:
    module = next(filter(None, map(module_path, nodes)), None)
    return f"{what} in {module}" if module else what


class Templates:
    def __init__(self, recorder: TacticRecorder, keys: Keys, unused: UnusedTemplates) -> None:
        self._recorder, self._keys, self._unused = recorder, keys, unused

    def _key(self, given: dict[str, Any]) -> str:
        # After the list of inputs, some versions add how the kernels are timed.
        inputs_key = given["inputs_key"].rpartition("]")[0] + "]"
        return self._keys.template(given["name"], inputs_key, given["choices"])

    def precompile(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """A replay compiles the other choices only if it turns out that they must be timed."""
        given = inspect.signature(original).bind(*args, **kwargs).arguments
        what = f"the kernel for {given['name']} {output_shape(given['choices'][0].layout)}"
        nodes = list(filter(None, [V.graph.current_node]))
        # A wrapper's comments name a kernel's nodes as Dynamo named them.
        source = next((one.name for node in nodes for one in node.meta.get("from_node", ())), "")
        self._recorder.use(key := self._key(given), _in_module(what, nodes), source)
        chosen = self._recorder.recall(key)
        self._unused.end_product(key, set(map(describe_choice, given["choices"])))
        if chosen or self._recorder.replays:
            return lambda: original(*args, **kwargs)()
        return original(*args, **kwargs)

    def autotune(self, original: Any, *args: Any, **kwargs: Any) -> dict[Any, float]:
        given = inspect.signature(original).bind(*args, **kwargs).arguments
        choices, recorder, shared = (
            _by_description(given["choices"]),
            self._recorder,
            self._key(given),
        )
        key, chosen = _recall(recorder, shared, choices)
        if not chosen:
            timings = original(*args, **kwargs)
            # Inductor uses the library's kernel if the fastest one's layout is not possible.
            library = [describe_choice(c) for c in timings if isinstance(c, ExternKernelCaller)]
            times_ms = {describe_choice(choice): ms for choice, ms in timings.items()}
            if not (candidates := shortlist(times_ms, library)):
                return dict(timings)
            chosen = next(iter(candidates))
            recorder.record(key, chosen, candidates, recorder.place(shared))
        # The times stay real, since a fusion that is timed later is compared with them.
        known = recorder.candidates_ms.get(key, {})
        best_ms = min(filter(None, known.values()), default=1.0)
        others = (name for name in known if name in choices and name != chosen)
        return {choices[chosen]: best_ms} | {choices[n]: known[n] or 2 * best_ms for n in others}


class Fusions:
    """Defers every decision, and lets the scheduler ask for them in a fixed order.

    Inductor asks as each trial kernel finishes compiling, and that order can change the result.
    """

    def __init__(self, recorder: TacticRecorder, keys: Keys) -> None:
        self._recorder, self._keys = recorder, keys
        self._started: set[str] = set()
        self._finalised: Any = None

    def in_order(self, _: Any, futures: list[Any]) -> list[Any]:
        return futures

    def finalise(self, original: Any, buffer: Any, choice: Any) -> None:
        self._finalised = choice
        original(buffer, choice)

    def speedup(self, original: Any, owner: Any, first: Any, second: Any) -> Any:
        templates = (node.get_template_node() for node in (first, second))
        buffer = next((one for one in templates if isinstance(one, ir.MultiTemplateBuffer)), None)
        if buffer is None:
            return original(owner, first, second)
        # This call also fixes the layouts of the template's inputs.
        if owner._has_layout_conflict_for_template(buffer):
            return scheduler.FusionResult.fuse(False)
        choices, shared = _by_description(buffer.choices), self._keys.fusion(buffer, first, second)
        offered = [*choices, UNFUSED, _FUSED]
        what = f"the fusion {'after' if first.is_template() else 'before'} a product"
        place = _in_module(f"{what} of {output_shape(buffer.layout)}", buffer.origins)

        self._recorder.use(every := self._keys.fusions_of_product(buffer, first), place, shared)
        if every in self._recorder.locked:
            self._recorder.locked[shared] = self._recorder.locked[every]

        def start() -> Callable[[], object] | None:
            """Start the trial. Return what waits for it, unless Inductor has decided already."""
            self._finalised, key = None, _recall(self._recorder, shared, offered)[0]
            result = original(owner, first, second)
            if result.callable_fn is None:
                self._record(key, result.should_fuse, place)
                return None

            def wait() -> None:
                self._finalised = None
                fuses = result.callable_fn()
                if fuses and self._finalised is None:
                    raise InputError(
                        "Inductor fused a kernel that is not a Triton template, and a lock cannot "
                        "keep that. Use only ATEN and TRITON in max_autotune_gemm_backends."
                    )
                self._record(_recall(self._recorder, shared, offered)[0], fuses, place)

            return wait

        def chosen() -> str | None:
            return _recall(self._recorder, shared, offered)[1]

        # The first trial of each key starts now, so that they compile side by side.
        is_first = not (chosen() or self._recorder.replays or shared in self._started)
        self._started.add(shared)
        started = start() if is_first else None
        if chosen() == _FUSED:
            return scheduler.FusionResult.fuse(True)

        def decide() -> bool:
            if not chosen() and (wait := started or start()):
                wait()
            if choice := choices.get(chosen() or ""):
                buffer.finalize_as_triton_caller(choice)
            return chosen() != UNFUSED

        return scheduler.FusionResult.from_callable(decide, SimpleNamespace(future=Future()))

    def _record(self, key: str, fuses: bool, place: str) -> None:
        fused = describe_choice(self._finalised) if self._finalised else _FUSED
        self._recorder.record(key, fused if fuses else UNFUSED, place=place)


class Padding:
    def __init__(self, recorder: TacticRecorder, keys: Keys) -> None:
        self._recorder, self._keys = recorder, keys

    def recall(self, original: Any, key: str) -> Any:
        sizes = (size.replace(", ", "x") for size in re.findall(r"Size\(\[([\d, ]+)", key)[:2])
        self._recorder.use(own := self._keys.padding(key), f"the padding of {' by '.join(sizes)}")
        chosen = self._recorder.recall(own)
        return original(key) if chosen is None else chosen == PADDING[True]

    def record(self, original: Any, key: str, value: bool) -> Any:
        own = self._keys.padding(key)
        self._recorder.record(own, PADDING[bool(value)], place=self._recorder.place(own))
        return original(key, value)
