"""`steadyrt.pinned`: replays a lock's choices in the user's own call of `torch.compile`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from steadyrt.backends.pinning import TacticRecorder
from steadyrt.backends.torch.inductor import hooks
from steadyrt.errors import InputError, MismatchError
from steadyrt.formats.files import path_name
from steadyrt.formats.lock_file import read_lock
from steadyrt.records.finding import first_names
from steadyrt.records.lock import INDUCTOR, Entry
from steadyrt.telemetry.environment import describe_environment


class _StrictRecorder(TacticRecorder):
    def miss(self, what: str) -> None:
        super().miss(what)
        raise MismatchError(f"The lock lacks {what}.")


@contextmanager
def pinned(lock: str | os.PathLike[str]) -> Iterator[None]:
    """Make Inductor take its choices from the lock, and time nothing, within this block.

    Compile the model in the block, and call it there once with each of its shapes. It keeps its
    kernels afterwards. A choice that the lock lacks raises `MismatchError`, and so does a block
    that uses none. A lock without a build for this device and PyTorch raises `InputError`.
    """
    import torch

    path = Path(path_name(lock))
    entry = _find_entry(path, torch)
    if missing := hooks.missing_interfaces():
        raise InputError(f"This PyTorch lacks or has changed {first_names(missing)}.")
    from steadyrt.backends.torch.inductor.caches import without_earlier_choices

    recorder = _StrictRecorder(entry.pins)
    try:
        with hooks.pin_inductor(recorder, entry.pins.key_format), without_earlier_choices():
            yield
    except Exception:
        # PyTorch wraps the recorder's error in one of its own.
        if not recorder.misses:
            raise
    mode = entry.options.get("compile", "max-autotune")
    if recorder.misses:
        raise MismatchError(
            f"{path} lacks {recorder.misses[0]}. Compile with mode={mode!r}, and call the model "
            "under torch.no_grad() with the locked shapes and types. If the model has changed, "
            "run steadyrt lock with --update."
        )
    if unused := _kinds(entry.pins.choices) - _kinds(recorder.choices):
        raise MismatchError(
            f"No {min(unused)} of {path} was used. Within the block, compile with mode={mode!r} "
            "and call the model. It must not have been compiled before in this process."
        )


def _kinds(choices: dict[str, str]) -> set[str]:
    return {key.partition(" ")[0] for key in choices} & {"template", "kernel"}


def _find_entry(path: Path, torch: Any) -> Entry:
    entries = read_lock(path).entries
    has_gpu = any(entry.target.is_gpu for entry in entries) and torch.cuda.is_available()
    device = torch.cuda.get_device_name() if has_gpu else describe_environment().cpu or "a CPU"
    for entry in entries:
        is_here = (entry.target.device, entry.target.library_version) == (device, torch.__version__)
        if is_here and entry.pins.means == INDUCTOR:
            return entry
    listed = "; ".join(str(entry.target) for entry in entries) or "nothing"
    raise InputError(
        f"{path} has no Inductor build for PyTorch {torch.__version__} on {device}. It contains: "
        f"{listed}. Run steadyrt lock on this machine, with --compile or --update."
    )
