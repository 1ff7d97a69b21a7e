"""Gives two models the same input values, although their names, types or batch sizes differ."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from steadyrt.backends.registry import choose_backend
from steadyrt.errors import InputError
from steadyrt.formats.input_sources import Source
from steadyrt.formats.shapes import Shape, format_shape
from steadyrt.formats.tensor_spec import TensorSpec, is_floating, numpy_dtype
from steadyrt.records.columns import Tensors
from steadyrt.records.finding import first_names
from steadyrt.runner.built_model import FIRST_LOAD_LIMIT_S
from steadyrt.runner.input_shapes import check_shape
from steadyrt.runner.input_values import read_sources
from steadyrt.runner.jobs import Request, read_model
from steadyrt.runner.reference import pair_names
from steadyrt.runner.supervisor import Watch, run_job, work_folder
from steadyrt.runner.worker import Link

Shapes = dict[str, Shape]


class Signature(NamedTuple):
    """The inputs that a model takes."""

    name: str
    specs: list[TensorSpec]
    shapes: list[Shapes]
    """Those of its own samples, which are known to work."""
    any_shape: bool
    """Whether it takes all shapes that its specs allow."""


class Feed(NamedTuple):
    """Samples in the form that one model takes."""

    queries: list[Tensors]
    cuts: list[tuple[int, int] | None]
    """For each sample that was cut into other batches: its items, and the items of a query."""
    names: dict[str, str]
    """For each of the model's inputs, its name in the samples."""

    def join(self, outputs: list[Tensors]) -> list[Tensors]:
        """Return the outputs of each sample, given those of each query."""
        rest, joined = iter(outputs), []
        for cut in self.cuts:
            if cut is None:
                joined.append(next(rest))
                continue
            items, size = cut
            parts = [next(rest) for _ in range(0, items, size)]
            for name in parts[0]:
                shape = (size, *parts[0][name].shape[1:])
                if any(name not in part or part[name].shape != shape for part in parts):
                    raise InputError(f"the batches differ, and {name} has no row for each item")
            joined.append({n: np.concatenate([p[n] for p in parts])[:items] for n in parts[0]})
        return joined


def read_specs(request: Request) -> list[TensorSpec]:
    """Return a model's inputs without building it."""
    with work_folder() as folder:
        job, watch = partial(_specs_job, request, folder), Watch(FIRST_LOAD_LIMIT_S)
        return run_job(job, f"Reading {request.model}", watch, python=request.options.python)


def _specs_job(request: Request, folder: Path, _: Link) -> list[TensorSpec]:
    task, _model, _files, declared = read_model(request, folder)
    return choose_backend(task)[1].inputs(None) if declared is None else declared


def shapes_of(sample: Tensors) -> Shapes:
    return {name: values.shape for name, values in sample.items()}


def shared_feeds(samples: list[Tensors], models: list[Signature]) -> list[Feed]:
    """Return the same values for each model, or raise `InputError` with the obstacle."""
    names = [_input_names(model, list(samples[0])) for model in models]
    dtypes = [
        (own[spec.name], numpy_dtype(spec.dtype))
        for model, own in zip(models, names, strict=True)
        for spec in model.specs
    ]
    samples = [dict(sample) for sample in samples]
    for sample in samples:
        # A model with FP16 inputs sees rounded values, so the other has to see those too.
        for name, dtype in dtypes:
            if is_floating(dtype) and is_floating(sample[name].dtype):
                with np.errstate(all="ignore"):
                    sample[name] = sample[name].astype(dtype, copy=False)
        for name, dtype in dtypes:
            with np.errstate(all="ignore"):
                back = sample[name].astype(dtype, copy=False).astype(sample[name].dtype, copy=False)
            if back is not sample[name] and not ((back == sample[name]) | (back != back)).all():
                raise InputError(f"the values of {name} cannot be stored as {dtype}")
    return [_feed(samples, model, own) for model, own in zip(models, names, strict=True)]


def _input_names(model: Signature, given: list[str]) -> dict[str, str]:
    names = pair_names([spec.name for spec in model.specs], given)
    if len(names) < len(model.specs):
        own = first_names([spec.name for spec in model.specs])
        raise InputError(f"{model.name} takes {own}, and not {first_names(given)}")
    return names


def _feed(samples: list[Tensors], model: Signature, names: dict[str, str]) -> Feed:
    queries, cuts = list[Tensors](), list[tuple[int, int] | None]()
    for given in samples:
        sample = {spec.name: given[names[spec.name]] for spec in model.specs}
        parts, cut = _in_batches(sample, model)
        if not (_takes(model, parts[0]) or (model.any_shape and not _has_dims(model))):
            shapes = ", ".join(map(format_shape, shapes_of(sample).values()))
            raise InputError(f"{model.name} does not take inputs of the shape {shapes}")
        queries += parts
        cuts.append(cut)
    # This converts the types, and refuses an index that is beyond the model's table.
    sources = [Source(name, [query[name] for query in queries]) for name in names]
    arrays, _, _ = read_sources(sources, model.specs, {})
    queries = [{name: arrays[name][i] for name in query} for i, query in enumerate(queries)]
    return Feed(queries, cuts, names)


def _has_dims(model: Signature) -> bool:
    return all(spec.dims is not None for spec in model.specs)


def _takes(model: Signature, sample: Tensors) -> bool:
    """Return whether the model is known to take these shapes."""
    if shapes_of(sample) in model.shapes:
        return True
    try:
        for spec in model.specs:
            check_shape(spec, sample[spec.name].shape, "")
    except InputError:
        return False
    return model.any_shape and _has_dims(model)


def _in_batches(sample: Tensors, model: Signature) -> tuple[list[Tensors], tuple[int, int] | None]:
    """Cut a sample to the model's own batch size, if needed. The last batch is filled up."""
    if _takes(model, sample):
        return [sample], None
    cuts = {}
    for spec in model.specs:
        usual, values = model.shapes[0][spec.name] if model.shapes else spec.dims, sample[spec.name]
        if usual and values.ndim and isinstance(usual[0], int) and usual[0] != len(values):
            cuts[spec.name] = len(values), usual[0]
    if len(distinct := set(cuts.values())) != 1 or 0 in (cut := distinct.pop()):
        return [sample], None
    items, size = cut
    rows = (range(start, start + size) for start in range(0, items, size))
    return [sample | {n: sample[n].take(own, 0, mode="wrap") for n in cuts} for own in rows], cut
