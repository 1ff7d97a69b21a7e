"""From a .pt2 file or a user's factory to a program on the device."""

import importlib
import importlib.util
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import torch

from steadyrt.backends.torch.archive import load_archive
from steadyrt.backends.torch.identity import code_digest, tensor_digests
from steadyrt.backends.torch.program import Program
from steadyrt.errors import InputError, RunError
from steadyrt.formats.model_file import ModelFile

_FACTORY_MODULE = "steadyrt_factory"


def load_program(model: ModelFile, device: Any) -> Program:
    if not model.factory:
        return _from_exported(load_archive(model.path), model.name, device)
    known = set(sys.modules) - {_FACTORY_MODULE}
    made = _call_factory(model)
    imported = [module for name, module in list(sys.modules.items()) if name not in known]
    program = _from_made(made, model, device)
    program.held = tensor_digests(program.model)
    folder = model.path.resolve().parent if model.path.suffix == ".py" else Path.cwd()
    program.code_sha256 = code_digest(imported, folder)
    return program


def _from_made(made: Any, model: ModelFile, device: Any) -> Program:
    if isinstance(made, torch.export.ExportedProgram):
        return _from_exported(made, model.name, device)
    module, examples = made if isinstance(made, tuple) and len(made) == 2 else (made, None)
    if not callable(module):
        raise InputError(
            f"{model.name} returned a {type(module).__name__}. A factory returns a module, or a "
            "module and its example inputs: return model, (x, mask)"
        )
    if isinstance(module, torch.nn.Module):
        module = module.to(device)
        # An exported module stays in the mode that it was traced in.
        with suppress(NotImplementedError):
            module.eval()
    if isinstance(examples, Mapping):
        return Program(module, (), examples, device)
    if examples is not None:
        examples = tuple(examples) if isinstance(examples, tuple | list) else (examples,)
    return Program(module, examples, {}, device)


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


def _from_exported(exported: Any, name: str, device: Any) -> Program:
    from torch.export.passes import move_to_device_pass

    if not exported.example_inputs:
        raise InputError(f"{name} holds no example inputs, so its arguments are unknown.")
    args, kwargs = exported.example_inputs
    fed = set(exported.graph_signature.user_inputs)
    traced = (node.meta.get("val") for node in exported.graph.nodes if node.name in fed)
    shapes = [value.shape for value in traced if isinstance(value, torch.Tensor)]
    program = Program(move_to_device_pass(exported, device).module(), args, kwargs, device)
    for input_name, shape in zip(program.examples, shapes, strict=True):
        program.dims[input_name] = tuple(d if isinstance(d, int) else str(d) for d in shape)
    return program
