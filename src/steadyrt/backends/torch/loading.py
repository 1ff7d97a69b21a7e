"""Loading a .pt2 file or a user's factory as a program on the device."""

import importlib
import importlib.util
import logging
import os
import pickle
import re
import sys
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import reduce
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import torch

from steadyrt.backends.torch.identity import files_digest, tensor_digests
from steadyrt.backends.torch.internals import register_output_classes
from steadyrt.backends.torch.program import Program
from steadyrt.errors import InputError, RunError
from steadyrt.formats.model_file import ModelFile

_FACTORY_MODULE = "steadyrt_factory"
_GRAPH = re.compile(r"(.*/)?(models/[^/]+|serialized_exported_program)\.json")
# PyTorch unpickles these even with weights_only.
_OBJECTS = ("opaque_obj_", "custom_obj_")
_WEIGHTS_ONLY = {"TORCH_FORCE_WEIGHTS_ONLY_LOAD": "1", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "0"}
_MOST_LOG_RECORDS = 1000


def load_program(model: ModelFile, device: Any, cache: Path) -> Program:
    if not model.factory:
        return _from_exported(_load_archive(model.path), model.name, device, cache)
    known = set(sys.modules) - {_FACTORY_MODULE}
    result = _call_factory(model)
    imported = [module for name, module in list(sys.modules.items()) if name not in known]
    convert = _from_exported if isinstance(result, torch.export.ExportedProgram) else _from_module
    program = convert(result, model.name, device, cache)
    program.tensor_digests = tensor_digests(program.module)
    folder = model.path.resolve().parent if model.path.suffix == ".py" else Path.cwd()
    program.code_sha256 = files_digest(imported, folder)
    return program


def _from_module(result: Any, name: str, device: Any, cache: Path) -> Program:
    module, examples = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    if not callable(module):
        raise InputError(
            f"{name} returned a {type(module).__name__}. A factory returns a module, or a module "
            "and its example inputs: return model, (x, mask)"
        )
    if isinstance(module, torch.nn.Module):
        module = module.to(device)
        # An exported module stays in the mode that it was traced in.
        with suppress(NotImplementedError):
            module.eval()
    if isinstance(examples, Mapping):
        examples = (), dict(examples)
    elif examples is not None:
        examples = tuple(examples) if isinstance(examples, tuple | list) else (examples,), {}
    return Program(module, examples, device, cache)


def _call_factory(model: ModelFile) -> Any:
    assert model.factory
    attribute = model.factory.rpartition(":")[2]
    try:
        module = _import(model)
    except Exception as error:
        raise InputError(
            f"Cannot import {model.path} for {model.name}: {type(error).__name__}: {error}"
        ) from error
    try:
        factory = reduce(getattr, attribute.split("."), module)
    except AttributeError:
        raise InputError(f"{model.path} has nothing named {attribute!r}.") from None
    if isinstance(factory, torch.nn.Module):
        return factory
    try:
        return factory()
    except Exception as error:
        raise RunError(f"{model.name} failed: {type(error).__name__}: {error}") from error


def _import(model: ModelFile) -> Any:
    # Last on the path, so that no file of the user's hides a library that is imported later.
    if model.path.suffix != ".py":
        sys.path.append(str(Path.cwd()))
        return importlib.import_module(str(model.path))
    sys.path.append(str(model.path.resolve().parent))
    spec = importlib.util.spec_from_file_location(_FACTORY_MODULE, model.path)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _from_exported(result: Any, name: str, device: Any, cache: Path) -> Program:
    from torch.export.passes import move_to_device_pass

    if not result.example_inputs:
        raise InputError(f"{name} contains no example inputs, so its arguments are unknown.")
    fed = set(result.graph_signature.user_inputs)
    traced = (node.meta.get("val") for node in result.graph.nodes if node.name in fed)
    shapes = [value.shape for value in traced if isinstance(value, torch.Tensor)]
    examples = result.example_inputs
    program = Program(move_to_device_pass(result, device).module(), examples, device, cache)
    for input_name, shape in zip(program.examples, shapes, strict=True):
        program.dims[input_name] = tuple(d if isinstance(d, int) else str(d) for d in shape)
    return program


def _load_archive(path: Path) -> Any:
    """Load a .pt2 file without unpickling anything but tensors."""
    graphs = _checked_graphs(path)
    # PyTorch logs the cause of a failure, and raises an error that does not name it.
    log, logger = BufferingHandler(_MOST_LOG_RECORDS), logging.getLogger("torch.export")
    logger.addHandler(log)
    try:
        for graph in graphs:
            with suppress(ValueError, LookupError, TypeError):  # Loading reports the damage.
                register_output_classes(graph)
        with path.open("rb") as file, _weights_only():
            return torch.export.load(file)
    except pickle.UnpicklingError as error:
        raise _pickle_refusal(path) from error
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
    """Allow only tensors to be unpickled. Restore the environment, which may be a user's."""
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
        raise _pickle_refusal(path)
    return graphs


def _pickle_refusal(path: Path) -> InputError:
    return InputError(
        f"{path} contains pickled objects that are not tensors, and loading them can run code. "
        "If you trust the file, pass a factory that returns torch.export.load of it."
    )
