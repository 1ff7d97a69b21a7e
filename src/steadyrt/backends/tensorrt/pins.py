"""Recording and replaying the builder's tactics, by the strongest means that a version has."""

from typing import Any

from steadyrt.backends.pinning import Pinned, TacticRecorder
from steadyrt.backends.protocol import Task
from steadyrt.backends.tensorrt.int8 import calibration_text
from steadyrt.backends.tensorrt.library import Library
from steadyrt.backends.tensorrt.selector import describe_algorithm, make_selector, tactic_of
from steadyrt.records.lock import SELECTOR, Pins

EDITABLE = "the editable timing cache"
CACHE = "the timing cache"
_NAMED_MISSES = 20


def set_cache_flags(library: Library, config: Any) -> None:
    """Set the flags that a lock's cache is made with. It fits only a build that has them too."""
    trt, dialect = library.trt, library.dialect
    if dialect.has("no_compilation_cache"):
        # Otherwise the cache holds compiled kernels: code, and megabytes of it.
        config.set_flag(trt.BuilderFlag.DISABLE_COMPILATION_CACHE)
    if dialect.has_editable_cache:
        config.set_flag(trt.BuilderFlag.EDITABLE_TIMING_CACHE)


class TacticPins:
    """Before the editable cache, two means are needed. The selector holds each layer's tactic and
    formats. It is never asked about reformats or the inside of a Myelin region: the cache is.

    With a selector, the builder times every layer again, and keeps no layer in the cache.
    """

    def __init__(self, library: Library, task: Task) -> None:
        self._library, self._given, self._ledger = library, task.pins, TacticRecorder(task.pins)
        self._calibration = calibration_text(task)
        plain = CACHE if task.options.no_selector else SELECTOR
        means = EDITABLE if library.dialect.has_editable_cache else plain
        self._means = task.pins.means if task.pins else means
        self._forbids_misses = False
        self.pinned = Pinned(Pins(), [])

    def prepare(self, config: Any) -> None:
        """Call this before the cache is created, since the flags may decide its mode."""
        set_cache_flags(self._library, config)
        if self._means == SELECTOR:
            config.algorithm_selector = make_selector(self._library, self._select, self._report)
        elif self._given and self._library.dialect.has("error_on_timing_cache_miss"):
            config.set_flag(self._library.trt.BuilderFlag.ERROR_ON_TIMING_CACHE_MISS)
            self._forbids_misses = True

    def force_entries(self, cache: Any) -> None:
        """Write each entry of an editable cache again, as NVIDIA's own replays do."""
        for key in cache.queryKeys() if self._given and self._means == EDITABLE else ():
            if not cache.update(key, cache.query(key)):
                self._ledger.miss(str(key))

    def _select(self, context: Any, choices: list[Any]) -> list[int]:
        if not (wanted := self._ledger.given(context.name)):
            return []
        # A layer has hundreds of candidates, and a tactic is much quicker to read than formats.
        alike = (at for at, choice in enumerate(choices) if tactic_of(choice) in wanted)
        library = self._library
        return [at for at in alike if describe_algorithm(library, context, choices[at]) == wanted]

    def _report(self, layer: str, algorithm: str) -> None:
        self._ledger.choices[layer] = algorithm
        if self._ledger.replays and algorithm != self._ledger.given(layer):
            self._ledger.miss(layer)

    def relax(self, config: Any) -> bool:
        """After a replay has failed. A build that is allowed its misses shows what they change."""
        if not self._forbids_misses:
            return False
        config.clear_flag(self._library.trt.BuilderFlag.ERROR_ON_TIMING_CACHE_MISS)
        self._ledger.miss(f"the timing cache lacks an entry. {self._library.errors()}")
        return True

    def collect(self, cache: Any) -> None:
        """`cache` is None if the builder rejected it."""
        ledger, given = self._ledger, self._given
        data = None if cache is None else bytes(cache.serialize())
        if data is None:
            ledger.miss("all that the rejected timing cache held")
        elif self._means == EDITABLE:
            keys = {str(key): key for key in cache.queryKeys()}
            ledger.choices = {n: f"{cache.query(keys[n]).tacticHash:#018x}" for n in sorted(keys)}
            # TensorRT 11.0 lets misses through in spite of the flag.
            for key, tactic in ledger.choices.items():
                if ledger.replays and tactic != ledger.given(key):
                    ledger.miss(key)
        elif given and len(data) > len(given.timing_cache or b""):
            ledger.miss("the timing cache grew")
        pins = Pins(self._means, ledger.choices, data, self._calibration)
        self.pinned = Pinned(pins, ledger.misses[:_NAMED_MISSES])
