"""A model built in this process, so that a benchmark can put other loops beside steadyrt's."""

from pathlib import Path

from steadyrt.backends.protocol import BuildTask
from steadyrt.backends.registry import choose_backend
from steadyrt.demos.catalogue import PREFIX, write_demo
from steadyrt.formats.model_file import open_model
from steadyrt.formats.onnx_model import read_onnx
from steadyrt.runner.samples import make_samples


def prepare(model, options, folder):
    path = write_demo(model, folder) if model.startswith(PREFIX) else Path(model)
    backend = choose_backend(BuildTask(open_model(path), options, folder)).backend
    samples, _ = make_samples(backend.inputs(read_onnx(path).inputs), [], options)
    return path, backend, backend.build(samples), samples
