"""Two choices for all Triton kernels of a model, which Inductor never times. Only a tuning does.

A combo kernel runs several independent small kernels in one launch. A dependent launch (CUDA's
programmatic dependent launch) starts a kernel while the one before it is still running.
"""

import re
from collections.abc import Callable
from contextlib import ExitStack
from itertools import product
from typing import Any

import torch
from torch._inductor import config

from steadyrt.backends.pinning import TacticRecorder
from steadyrt.records.tuning import Site, SiteChoice

COMBO, DEPENDENT = "setting combo kernels", "setting dependent launches"
ON, _OFF = "on", "off"
WAIT_THEN_SIGNAL = "    tl.extra.cuda.gdc_wait()\n    tl.extra.cuda.gdc_launch_dependents()\n"
_DEFINITION = re.compile(r"^def \S*KERNEL_NAME\(.*\):\n", re.M)
_OPTIONS = "triton_meta={"
# About this share of the kernels' time goes to starting them. The search scales its prior by it.
_LAUNCH_SHARE = 0.25


def apply_settings(recorder: TacticRecorder, stack: ExitStack) -> dict[str, Callable[..., Any]]:
    """Apply the lock's settings until the stack is closed. Return the hooks that they need."""
    if recorder.recall(COMBO) == ON:
        stack.enter_context(config.patch(combo_kernels=True))
    return {"define_kernel": _define_kernel} if recorder.recall(DEPENDENT) == ON else {}


def _define_kernel(original: Any, owner: Any, source: str, *args: Any, **kwargs: Any) -> Any:
    return original(owner, with_dependent_launch(source), *args, **kwargs)


def with_dependent_launch(source: str) -> str:
    """Return a kernel that may start early, and whose first statement waits for the one before.

    Inductor's own `enable_pdl` lets a kernel use some memory before it waits. That is right only if
    Inductor knows every buffer of the kernel before, and a race is too rare for any check to find.
    """
    changed, definitions = _DEFINITION.subn(rf"\g<0>{WAIT_THEN_SIGNAL}", source)
    if (definitions, source.count(_OPTIONS)) != (1, 1):
        return source
    changed = changed.replace("'launch_pdl': False", "'launch_pdl': True")
    return changed.replace(_OPTIONS, f"{_OPTIONS}'launch_pdl': True, ")


def settings_site(recorder: TacticRecorder, others: list[Site]) -> Site:
    """Return the site whose choices are the combinations that the current GPU can run."""
    is_hopper_or_later = not torch.version.hip and torch.cuda.get_device_capability() >= (9, 0)
    keys = [COMBO, DEPENDENT] if is_hopper_or_later else [COMBO]
    own = {key: recorder.choices.get(key, _OFF) for key in keys}
    every = (dict(zip(keys, one, strict=True)) for one in product((_OFF, ON), repeat=len(keys)))
    return Site(
        name="all Triton kernels",
        layers=1,
        builder_ms=_LAUNCH_SHARE * sum(site.builder_ms for site in others),
        choices=[SiteChoice(_name(own)), *(SiteChoice(_name(c), c) for c in every if c != own)],
        is_settings=True,
    )


def _name(values: dict[str, str]) -> str:
    names = (key.partition(" ")[2] for key, value in values.items() if value == ON)
    return " and ".join(names) or "plain launches"
