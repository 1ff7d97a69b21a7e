"""Making the builder choose known tactics: those of a lock, or those of an earlier build."""

import hashlib
from collections.abc import Callable
from typing import Any

from msgspec import structs

from steadyrt.backends.pinning import NAMED_MISSES, Pinned, TacticRecorder
from steadyrt.backends.protocol import TIMING_CACHE_FILE, BuildTask
from steadyrt.backends.tensorrt.int8 import calibration_text
from steadyrt.backends.tensorrt.library import Library, implement, layers_of, results_of
from steadyrt.backends.tensorrt.sites import alternatives, locked_times, plausible
from steadyrt.formats.builds.cache_messages import has_new_entries
from steadyrt.formats.builds.vocabulary import dtype_in
from steadyrt.records.layers import Layer
from steadyrt.records.lock import SELECTOR, TIMING_CACHE, Pins

_EDITABLE = "the editable timing cache"


class TacticPins:
    """Records and replays a lock's tactics, by the strongest method that the version has.

    Before the editable cache, two methods are needed. The selector fixes each layer's tactic and
    formats. It is never asked about reformats or the inside of a Myelin region: the cache is.
    With a selector, the builder times every layer again, and keeps no layer in the cache. A
    transformer is almost all one region, so it gains nothing from a selector and gets none. A
    tuning uses the selector in later versions too, since only that lists a layer's other tactics.
    """

    def __init__(self, library: Library, task: BuildTask) -> None:
        self._library, self._given, self._recorder = library, task.pins, TacticRecorder(task.pins)
        self._calibration = calibration_text(task)
        self._by_cache = _EDITABLE if library.dialect.has_editable_cache else TIMING_CACHE
        had_selector = task.pins and task.pins.means == SELECTOR and library.dialect.can_tune
        selects = library.dialect.has_selector or task.tuning or had_selector
        self._means = SELECTOR if selects and not task.options.no_selector else self._by_cache
        # A cache fits only the means that it was made with.
        self._keeps_means = bool(task.pins and (task.pins.timing_cache or not task.updating))
        if task.pins and self._keeps_means:
            self._means = task.pins.means
        self._forbids_misses, self._updating = False, task.updating
        self._locked_ms = locked_times(task.pins or Pins())
        # A replay keeps the alternatives that its first build listed.
        self._listed_ms = task.pins.candidates_ms if task.pins and not task.updating else {}
        has_to_list = task.tuning or (task.updating and any(self._locked_ms.values()))
        self._lists_alternatives = has_to_list and not self._listed_ms
        self._offered_ms: dict[str, dict[str, float]] = {}
        self.pinned = Pinned(Pins(), [])

    def prepare(self, network: Any, config: Any) -> None:
        """Set up the builder. Call this before the cache is created: flags may decide its mode."""
        may_change = self._means == SELECTOR and not self._keeps_means
        if may_change and _is_transformer(self._library, network):
            self._means = self._by_cache
        _set_cache_flags(self._library, config, self._means)
        replays = self._given and not self._updating
        if self._means == SELECTOR:
            config.algorithm_selector = _selector(self._library, self._select, self._record)
            if replays and not self._lists_alternatives:
                # The builder times every tactic even if one is forced, so let it do that only once.
                config.avg_timing_iterations = 1
        elif replays and self._library.dialect.has("error_on_timing_cache_miss"):
            config.set_flag(self._library.trt.BuilderFlag.ERROR_ON_TIMING_CACHE_MISS)
            self._forbids_misses = True

    def force_entries(self, cache: Any) -> None:
        """Write each entry of an editable cache again, as NVIDIA's own replays do."""
        for key in cache.queryKeys() if self._given and self._means == _EDITABLE else ():
            if not cache.update(key, cache.query(key)):
                self._recorder.miss(str(key))

    def _select(self, context: Any, choices: list[Any]) -> list[int]:
        if self._lists_alternatives or self._updating:
            # The builder has timed them all before it asks.
            times_ms = {_describe(self._library, context, one): one.timing_msec for one in choices}
            if self._lists_alternatives:
                self._offered_ms.setdefault(context.name, {}).update(times_ms)
            if self._updating:
                self._match(context.name, times_ms)
        if not (locked := self._recorder.locked.get(context.name)):
            return []
        # The builder does not offer every tactic in every build. A listed one is the next best.
        for wanted in (locked, *self._listed_ms.get(context.name, ())):
            # A layer has hundreds of candidates, and a tactic is much quicker to read than formats.
            same = (index for index, choice in enumerate(choices) if _tactic(choice) in wanted)
            if found := [
                i for i in same if _describe(self._library, context, choices[i]) == wanted
            ]:
                return found
        return []

    def _match(self, layer: str, times_ms: dict[str, float]) -> None:
        """Give a layer of a changed model the locked algorithm that fits it, whatever its name."""
        locked = self._recorder.locked
        own = locked.pop(layer, None)
        if fitting := plausible(self._locked_ms, times_ms):
            locked[layer] = own if own in fitting else fitting[0]

    def _record(self, layer: str, chosen: str) -> None:
        listed = self._listed_ms.get(layer) or alternatives(chosen, self._offered_ms.get(layer, {}))
        self._recorder.record(layer, chosen, listed)

    def allow_misses(self, config: Any) -> bool:
        """Allow cache misses after a failed replay, so that a build can show what they change."""
        if self._forbids_misses:
            config.clear_flag(self._library.trt.BuilderFlag.ERROR_ON_TIMING_CACHE_MISS)
            self._recorder.miss(f"the timing cache lacks an entry. {self._library.errors()}")
        return self._forbids_misses

    def collect(self, cache: Any) -> None:
        """Set `pinned` after the build. `cache` is None if the builder rejected it."""
        recorder, given = self._recorder, self._given
        data = None if cache is None else bytes(cache.serialize())
        if data is None:
            recorder.miss("all entries of the rejected timing cache")
        elif self._means == _EDITABLE:
            keys = {str(key): key for key in cache.queryKeys()}
            # TensorRT 11.0 allows misses in spite of the flag, so each entry is compared.
            for name in sorted(keys):
                recorder.record(name, f"{cache.query(keys[name]).tacticHash:#018x}")
        elif given and has_new_entries(given.timing_cache, data):
            recorder.miss("the timing cache grew")
        pins = Pins(self._means, recorder.choices, data, self._calibration, recorder.candidates_ms)
        self.pinned = Pinned(pins, recorder.misses[:NAMED_MISSES])


class DebugBuild:
    """A second build with the first one's tactics, in which inner tensors can be read.

    The tensors in `expose` become outputs. If it is empty, all unfused tensors are marked for
    debugging instead.
    """

    def __init__(self, library: Library, original: BuildTask, expose: list[str]) -> None:
        self._library, self._expose = library, expose
        self._means = original.pins.means if original.pins else _EDITABLE
        self.layers: dict[str, Layer] = {}
        """Those of the first build, by name. Set them before building."""
        folder = original.folder / f"debug-{hashlib.sha256(repr(expose).encode()).hexdigest()[:12]}"
        folder.mkdir(exist_ok=True)
        path = original.folder / TIMING_CACHE_FILE
        cache = path.read_bytes() if path.exists() else None
        options = structs.replace(
            original.options,
            timing_cache=None,
            error_on_timing_cache_miss=False,
            profiling_verbosity="detailed",
        )
        pins = Pins(timing_cache=cache, calibration_cache=calibration_text(original))
        self.task = original._replace(folder=folder, options=options, pins=pins)

    def configure(self, network: Any, config: Any) -> None:
        if not self._expose:
            network.mark_unfused_tensors_as_debug_tensors()
        for tensor in results_of(network):
            if tensor.name in self._expose:
                network.mark_output(tensor)
        dialect = self._library.dialect
        if dialect.times_tactics and self.task.pinning:
            _set_cache_flags(self._library, config, self._means)
        # A new output has its own format, for which the builder would choose other kernels.
        if (dialect.has_selector or self._means == SELECTOR) and self._expose:
            config.algorithm_selector = _selector(self._library, self._select, lambda *_: None)

    def _select(self, context: Any, choices: list[Any]) -> list[int]:
        if not (layer := self.layers.get(context.name)):
            return []
        same = [i for i, choice in enumerate(choices) if layer.tactic in (None, _tactic(choice))]
        wanted = [tensor.dtype for tensor in (*layer.inputs, *layer.outputs)]
        dtypes = ([dtype_in(t.dtype.name) for t in _tensors(context, choices[i])] for i in same)
        return [index for index, found in zip(same, dtypes, strict=True) if found == wanted] or same


def _is_transformer(library: Library, network: Any) -> bool:
    """Return whether it multiplies batches of matrices. TensorRT compiles those with Myelin."""
    kinds = library.trt.LayerType.MATRIX_MULTIPLY, library.trt.LayerType.EINSUM
    products = (layer for layer in layers_of(network) if layer.type in kinds)
    # The bindings cannot take `len` of a shape of unknown rank, which is -1.
    return any(layer.get_input(0).shape.__len__() > 2 for layer in products)


def _set_cache_flags(library: Library, config: Any, means: str) -> None:
    """Set the flags that a lock's cache is made with. It fits only a build that has them too."""
    if library.dialect.has("no_compilation_cache"):
        # Otherwise the cache contains megabytes of compiled code.
        config.set_flag(library.trt.BuilderFlag.DISABLE_COMPILATION_CACHE)
    if library.dialect.has_editable_cache and means == _EDITABLE:
        config.set_flag(library.trt.BuilderFlag.EDITABLE_TIMING_CACHE)


def _selector(
    library: Library, select: Callable[..., list[int]], report: Callable[[str, str], None]
) -> Any:
    """Return an algorithm selector. If `select` allows no candidate, the layer may use any."""

    def allow(context: Any, choices: list[Any]) -> list[int]:
        return select(context, choices) or list(range(len(choices)))

    def record(contexts: list[Any], choices: list[Any]) -> None:
        for context, choice in zip(contexts, choices, strict=True):
            report(context.name, _describe(library, context, choice))

    interface = library.trt.IAlgorithmSelector
    return implement(interface, select_algorithms=allow, report_algorithms=record)


def _tactic(choice: Any) -> str:
    return f"{choice.algorithm_variant.tactic % 2**64:#018x}"


def _tensors(context: Any, choice: Any) -> list[Any]:
    count = context.num_inputs + context.num_outputs
    return [choice.get_algorithm_io_info(index) for index in range(count)]


def _describe(library: Library, context: Any, choice: Any) -> str:
    """Return an algorithm's implementation and tactic, and each tensor's type and layout."""
    formats = []
    for tensor in _tensors(context, choice):
        if library.dialect.has_vector_fields:
            layout = f"{tensor.vectorized_dim}/{tensor.components_per_element}"
        else:
            layout = tensor.tensor_format.name
        formats.append(f"{tensor.dtype.name}/{layout}/{list(tensor.strides)}")
    return f"{choice.algorithm_variant.implementation} {_tactic(choice)} {' '.join(formats)}"
