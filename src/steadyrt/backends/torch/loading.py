"""From a .pt2 file or a user's factory to a program on the device. Either runs the user's code."""

import importlib
import importlib.util
import sys
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import torch

from steadyrt.backends.torch.program import Program
from steadyrt.errors import InputError, RunError
from steadyrt.formats.model_file import ModelFile


def load_program(model: ModelFile, device: Any) -> Program:
    made = _call_factory(model) if model.factory else _load_exported(model.path)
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
    spec = importlib.util.spec_from_file_location("steadyrt_factory", model.path)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _load_exported(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            compiled = any("data/aotinductor/" in name for name in archive.namelist())
    except zipfile.BadZipFile:
        raise InputError(
            f"{path} is not a whole .pt2 archive. Save it again with torch.export.save."
        ) from None
    if compiled:
        raise InputError(
            f"{path} is an AOTInductor package. Pass the program that torch.export.save wrote, "
            "or a factory that returns the loaded package with its example inputs."
        )
    try:
        with path.open("rb") as file:
            return torch.export.load(file)
    except Exception as error:
        raise InputError(
            f"PyTorch {torch.__version__} cannot load {path}. It needs a file from "
            f"torch.export.save of a compatible version, and the device that it names. {error}"
        ) from error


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
