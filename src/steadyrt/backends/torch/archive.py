"""Loading a .pt2 file without unpickling anything but tensors."""

import logging
import os
import pickle
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import torch

from steadyrt.backends.torch.internals import register_output_classes
from steadyrt.errors import InputError

_GRAPH = re.compile(r"(.*/)?(models/[^/]+|serialized_exported_program)\.json")
# PyTorch unpickles these whatever it is told.
_OBJECTS = ("opaque_obj_", "custom_obj_")
_WEIGHTS_ONLY = {"TORCH_FORCE_WEIGHTS_ONLY_LOAD": "1", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "0"}
_MOST_LOG_RECORDS = 1000


def load_archive(path: Path) -> Any:
    graphs = _checked_graphs(path)
    # PyTorch logs the cause of a failure, and raises an error that does not name it.
    log, logger = BufferingHandler(_MOST_LOG_RECORDS), logging.getLogger("torch.export")
    logger.addHandler(log)
    try:
        for graph in graphs:
            with suppress(ValueError, LookupError, TypeError):  # Loading names the damage.
                register_output_classes(graph)
        with path.open("rb") as file, _weights_only():
            return torch.export.load(file)
    except pickle.UnpicklingError as error:
        raise _holds_objects(path) from error
    except Exception as error:
        cause = next((entry.exc_info[1] for entry in log.buffer if entry.exc_info), error)
        raise InputError(
            f"PyTorch {torch.__version__} cannot load {path}: {str(cause).rstrip('. ')}. It needs "
            "a file from torch.export.save of a compatible version. If its operators come from a "
            "library, pass a factory that imports it and returns torch.export.load of the file."
        ) from error
    finally:
        logger.removeHandler(log)


@contextmanager
def _weights_only() -> Iterator[None]:
    """This may be an application's own process, whose other files are its own affair."""
    before = {name: os.environ[name] for name in _WEIGHTS_ONLY if name in os.environ}
    os.environ.update(_WEIGHTS_ONLY)
    try:
        yield
    finally:
        for name in _WEIGHTS_ONLY:
            del os.environ[name]
        os.environ.update(before)


def _checked_graphs(path: Path) -> list[bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            graphs = [archive.read(name) for name in names if _GRAPH.fullmatch(name)]
    except zipfile.BadZipFile:
        raise InputError(
            f"{path} is not a whole .pt2 archive. Save it again with torch.export.save."
        ) from None
    if any("data/aotinductor/" in name for name in names):
        raise InputError(
            f"{path} is an AOTInductor package. Pass the program that torch.export.save wrote, "
            "or a factory that returns the loaded package with its example inputs."
        )
    if any(kind in name.lower() for name in names for kind in _OBJECTS):
        raise _holds_objects(path)
    return graphs


def _holds_objects(path: Path) -> InputError:
    return InputError(
        f"{path} holds pickled objects that are not tensors, and loading those can run code. If "
        "you trust the file, pass a factory that returns torch.export.load of it."
    )
