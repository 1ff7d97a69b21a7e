"""Recording and replaying the builder's tactics, by the strongest means that a version has."""

from typing import Any

from steadyrt.backends.pinning import Ledger, Pinned
from steadyrt.backends.tensorrt.library import Library
from steadyrt.records.lock import Pins

EDITABLE, MISS_FLAG, SELECTOR = (
    "the editable timing cache",
    "the timing cache and its miss flag",
    "the timing cache and an algorithm selector",
)
_NAMED_MISSES = 20


class TacticPins:
    def __init__(self, library: Library, pins: Pins | None) -> None:
        self._library, self._given, self._ledger = library, pins, Ledger(pins)
        dialect = library.dialect
        self._means = EDITABLE if dialect.has_editable_cache else MISS_FLAG
        if not dialect.has_miss_flag:
            self._means = SELECTOR
        self._selector: Any = None
        self.pinned = Pinned(Pins(), [])

    def prepare(self, config: Any, cache: Any) -> None:
        """`cache` is attached to the configuration."""
        trt = self._library.trt
        if self._means == SELECTOR:
            self._selector = config.algorithm_selector = _selector(trt, self._ledger)
            return
        # Otherwise the cache holds compiled kernels: code, and megabytes of it.
        config.set_flag(trt.BuilderFlag.DISABLE_COMPILATION_CACHE)
        if self._means == EDITABLE:
            config.set_flag(trt.BuilderFlag.EDITABLE_TIMING_CACHE)
        if self._given:
            config.set_flag(trt.BuilderFlag.ERROR_ON_TIMING_CACHE_MISS)
            # An entry that was updated is binding, where one that was only loaded is advice.
            for key in cache.queryKeys() if self._means == EDITABLE else ():
                if not cache.update(key, cache.query(key)):
                    self._ledger.miss(str(key))

    def relax(self, config: Any) -> bool:
        """After a replay has failed. A build that is allowed its misses shows what they change."""
        if not self._given or self._means == SELECTOR:
            return False
        config.clear_flag(self._library.trt.BuilderFlag.ERROR_ON_TIMING_CACHE_MISS)
        self._ledger.miss(f"the timing cache lacks an entry. {self._library.errors()}")
        return True

    def collect(self, cache: Any) -> None:
        ledger, given, data = self._ledger, self._given, bytes(cache.serialize())
        if self._means == EDITABLE:
            keys = {str(key): key for key in cache.queryKeys()}
            ledger.choices = {n: f"{cache.query(keys[n]).tacticHash:#018x}" for n in sorted(keys)}
            # TensorRT 11.0 lets misses through in spite of the flag.
            for key, tactic in ledger.choices.items():
                if ledger.replays and tactic != ledger.given(key):
                    ledger.miss(key)
        elif self._means == MISS_FLAG and given and len(data) > len(given.timing_cache or b""):
            ledger.miss("the timing cache grew")
        self.pinned = Pinned(Pins(self._means, ledger.choices, data), ledger.misses[:_NAMED_MISSES])


def _selector(trt: Any, ledger: Ledger) -> Any:
    class Selector(trt.IAlgorithmSelector):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.IAlgorithmSelector.__init__(self)

        def select_algorithms(self, context: Any, choices: list[Any]) -> list[int]:
            # The builder also asks about reformats that it will not use, and asks once for each
            # format, so only what it reports at the end can be a miss.
            wanted = ledger.given(context.name)
            same = [at for at, one in enumerate(choices) if _algorithm(context, one) == wanted]
            return same[:1] or list(range(len(choices)))

        def report_algorithms(self, contexts: list[Any], choices: list[Any]) -> None:
            for context, choice in zip(contexts, choices, strict=True):
                found = ledger.choices[context.name] = _algorithm(context, choice)
                if ledger.replays and found != ledger.given(context.name):
                    ledger.miss(context.name)

    return Selector()


def _algorithm(context: Any, choice: Any) -> str:
    tensors = map(choice.get_algorithm_io_info, range(context.num_inputs + context.num_outputs))
    formats = (
        f"{one.dtype.name}/{one.vectorized_dim}/{one.components_per_element}/{list(one.strides)}"
        for one in tensors
    )
    variant = choice.algorithm_variant
    return f"{variant.implementation} {variant.tactic % 2**64:#018x} {' '.join(formats)}"
