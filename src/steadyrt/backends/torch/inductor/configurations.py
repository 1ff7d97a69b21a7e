"""The choice of each Triton kernel's block sizes, warps and stages."""

import re
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from typing import Any

from torch._inductor.runtime import coordinate_descent_tuner as descent
from torch._inductor.runtime.triton_compat import Config

from steadyrt.backends.pinning import TacticRecorder, shortlist
from steadyrt.backends.torch.inductor.keys import Keys
from steadyrt.formats.builds.torch_trace import readable_name

_LAUNCH = ("num_warps", "num_stages", "num_consumer_groups", "num_buffers_warp_spec")
_GENERATED = ("POINTWISE", "REDUCTION", "PERSISTENT_REDUCTION")
_DESCENDS = "coordinate_descent_tuning"


class Configurations:
    """Inductor first times a few configurations, and then searches from the best of them."""

    def __init__(self, recorder: TacticRecorder, keys: Keys) -> None:
        self._recorder, self._keys = recorder, keys
        self._tuner: Any = None
        """The kernel that is being tuned."""
        self._times_ms: dict[str, float] = {}

    def bench(self, original: Any, tuner: Any, launcher: Any, *args: Any, **kwargs: Any) -> Any:
        time_ms = original(tuner, launcher, *args, **kwargs)
        if tuner is not self._tuner:
            self._tuner, self._times_ms = tuner, {}
        self._times_ms[_describe(launcher.config)] = time_ms
        return time_ms

    def first_step(self, original: Any, tuner: Any, *args: Any, **kwargs: Any) -> None:
        if launcher := self._recall(tuner, key := self._keys.kernel(tuner)):
            tuner.launchers = [launcher]
        else:
            original(tuner, *args, **kwargs)
            self._record(tuner, key, tuner.launchers[0])

    def search(self, original: Any, tuner: Any, *args: Any, **kwargs: Any) -> Any:
        key = self._keys.kernel(tuner)
        if tuner is self._tuner or not (launcher := self._recall(tuner, key)):
            self._record(tuner, key, launcher := original(tuner, *args, **kwargs))
        return launcher

    def _record(self, tuner: Any, key: str, launcher: Any) -> None:
        times_ms = self._times_ms if tuner is self._tuner else {}
        chosen, default = _describe(launcher.config), list(times_ms)[:1]
        candidates = shortlist(times_ms, [chosen, *default], most=4)
        self._recorder.record(key, chosen, candidates, self._recorder.place(key))

    def _recall(self, tuner: Any, key: str) -> Any:
        name = tuner.fn.__name__
        self._recorder.use(key, f"the configuration of {readable_name(name)}", name)
        if not (wanted := self._recorder.recall(key)):
            return None
        launcher = next((one for one in tuner.launchers if _describe(one.config) == wanted), None)
        if launcher is None and re.fullmatch(r"\w+=[0-9]{1,9}( \w+=[0-9]{1,9})*", wanted):
            values = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", wanted)}
            launch = {name: values.pop(name) for name in _LAUNCH if name in values}
            # A kernel that another process compiled comes without its function.
            if tuner.fn.fn is None:
                tuner.fn = tuner._reload_kernel().fn
            with tuner.lock:
                launcher = tuner._precompile_config(Config(values, **launch)).make_launcher()
        if launcher is not None:
            # Mark it as final, so that no search starts from it.
            launcher.config.found_by_coordesc = True
            self._recorder.neighbours[key] = partial(_neighbours, tuner, launcher.config)
        return launcher


def _neighbours(tuner: Any, config: Any) -> Iterator[str]:
    """Yield the configurations that Inductor's own coordinate descent would try next."""
    kinds = ("POINTWISE",) if tuner.deterministic_mode else _GENERATED
    if tuner.heuristic_type.name not in kinds or not tuner.inductor_meta.get(_DESCENDS):
        return
    rules = tuner.coordesc_tuner
    for field in rules.tunable_fields:
        own = descent.get_field(config, field)
        for value in rules.get_neighbour_values(field, own) if own else ():
            descent.set_field(changed := deepcopy(config), field, value)
            if rules.is_valid_config(changed):
                yield _describe(changed)


def _describe(config: Any) -> str:
    launch = {name: value for name in _LAUNCH if (value := getattr(config, name, 0))}
    return " ".join(f"{name}={value}" for name, value in (config.kwargs | launch).items())
