"""An AOTInductor package: a model compiled ahead of time, which runs without its Python code.

The package takes the model's input tensors in order, and returns a tuple of its output tensors.
So no class of the model's library is needed to load it, and C++ calls it in the same way.
"""

import json
import os
from pathlib import Path
from typing import Any

import torch

from steadyrt.backends.shape_ranges import ShapeRange, dynamic_axes
from steadyrt.backends.torch.program import Program
from steadyrt.backends.torch.runner import model_errors
from steadyrt.backends.torch.tensors import memory_format, named_tensors
from steadyrt.errors import InputError
from steadyrt.formats.shapes import format_shape, is_within

PACKAGE_FILE, _OUTPUTS_FILE = "model.pt2", "package-outputs.json"
_RESULT = "output"


def write_package(program: Program, mode: str, ranges: dict[str, ShapeRange], folder: Path) -> None:
    """`ranges` has every input. Its three shapes are the same for one that does not vary."""
    outputs: list[str] = []

    class Flat(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = program.model

        def forward(self, *tensors: Any) -> tuple[Any, ...]:
            query = program.with_arguments(dict(zip(ranges, tensors, strict=True)), self.model)
            found = dict(named_tensors(query(), _RESULT))
            outputs[:] = found
            return tuple(found.values())

    shapes = {name: list(one.opt) for name, one in ranges.items()}
    dynamic: dict[str, dict[int, Any]] = {name: {} for name in ranges}
    for number, (sizes, axes) in enumerate(dynamic_axes(ranges).items()):
        dim = torch.export.Dim(f"size{number}", min=sizes.low, max=sizes.high)
        for name, axis in axes:
            # An example's size of 1 would become a constant.
            dynamic[name][axis], shapes[name][axis] = dim, max(sizes.usual, 2)
    tensors = program.resized_examples({name: tuple(shape) for name, shape in shapes.items()})
    with model_errors("torch.export cannot trace the model, which --aot needs"):
        exported = torch.export.export(
            Flat(), tuple(tensors.values()), dynamic_shapes=(tuple(dynamic.values()),), strict=False
        )
    settings = dict(torch._inductor.list_mode_options(mode))
    with model_errors("AOTInductor cannot compile the model"):
        path = str(folder / PACKAGE_FILE)
        torch._inductor.aoti_compile_and_package(
            exported, package_path=path, inductor_configs=settings
        )
    described = {"ranges": ranges, "outputs": outputs}
    (folder / _OUTPUTS_FILE).write_text(json.dumps(described))


def process_settings(program: Program) -> dict[str, Any]:
    """Return what another process must set, so that the package gives the same bits and speed."""
    return {
        "device": program.device.type,
        "environment": {k: v for k, v in os.environ.items() if k == "CUBLAS_WORKSPACE_CONFIG"},
        "threads": program.threads,
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "matmul_fp32_precision": torch.backends.cuda.matmul.fp32_precision,
        "convolution_fp32_precision": torch.backends.cudnn.conv.fp32_precision,
        "memory_formats": [str(memory_format(t)).split(".")[1] for t in program.examples.values()],
    }


class Package:
    """A loaded package, called as the model is. It returns a tensor, a tuple or else a dict."""

    def __init__(self, program: Program, folder: Path) -> None:
        described = json.loads((folder / _OUTPUTS_FILE).read_text())
        self._program = program
        self._ranges = {n: ShapeRange(*map(tuple, one)) for n, one in described["ranges"].items()}
        self._names = [name.removeprefix(f"{_RESULT}.") for name in described["outputs"]]
        self._returns_tensor = described["outputs"] == [_RESULT]
        self._returns_tuple = self._names == list(map(str, range(len(self._names))))
        self._layouts = [memory_format(example) for example in program.examples.values()]
        self._checked: set[object] = set()
        path, is_gpu = str(folder / PACKAGE_FILE), program.device.type == "cuda"
        index = program.device.index if is_gpu else -1
        # This is the loader of C++. `aoti_load_package` first compiles test programs, which can
        # take a minute. Unless it is single-threaded, it waits for events, which no graph captures.
        self._run = torch._C._aoti.AOTIModelPackageLoader(path, "model", is_gpu, 1, index).run

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tensors = self._program.argument_tensors(args, kwargs)
        key = tuple((name, t.shape, t.dtype, t.device) for name, t in tensors.items())
        if key not in self._checked:
            self._check(tensors)
            self._checked.add(key)
        pairs = zip(tensors.values(), self._layouts, strict=True)
        results = self._run([tensor.contiguous(memory_format=layout) for tensor, layout in pairs])
        if self._returns_tensor or self._returns_tuple:
            return results[0] if self._returns_tensor else tuple(results)
        return dict(zip(self._names, results, strict=True))

    def _check(self, tensors: dict[str, Any]) -> None:
        """A package checks nothing, and would read outside a tensor of another shape."""
        examples = self._program.examples
        if list(tensors) != list(examples):
            raise InputError(f"This build takes the tensors {', '.join(examples)}.")
        for name, tensor in tensors.items():
            dtype, device, allowed = examples[name].dtype, self._program.device, self._ranges[name]
            fits = is_within(tensor.shape, allowed.min, allowed.max)
            if (tensor.dtype, tensor.device) != (dtype, device) or not fits:
                raise InputError(
                    f"This build takes {name} as {dtype} on {device}, with a shape from "
                    f"{format_shape(allowed.min)} to {format_shape(allowed.max)}."
                )
        for axes in dynamic_axes(self._ranges).values():
            if len({tensors[name].shape[axis] for name, axis in axes}) > 1:
                names = " and ".join(name for name, _ in axes)
                raise InputError(f"This build needs {names} to have one size on axis {axes[0][1]}.")
