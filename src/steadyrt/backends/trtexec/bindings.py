"""The inputs and outputs of an engine, as trtexec takes and gives them."""

import re
from pathlib import Path

from msgspec import Struct

from steadyrt.backends.shape_ranges import ShapeRange, range_of
from steadyrt.errors import InputError
from steadyrt.formats.tensor_spec import TensorSpec
from steadyrt.formats.trtexec.outputs import NUMPY_TYPES
from steadyrt.records.columns import Tensors

_OUTPUT = re.compile(r"(?:Created output|Output) binding for (.+?) (?:with dimensions|is dynamic)")


class Bindings(Struct):
    """What the runs need to know of a build. It is saved in the build's folder."""

    dynamic: list[str] = []
    """The inputs whose shape has to be given."""
    fixed_shapes: dict[str, str] = {}
    """What --shapes gives besides: the values of shape tensors, or an engine's shapes."""
    outputs: dict[str, str] = {}
    """The type of each. It is float32 if it is not known."""

    def shapes(self, sample: Tensors) -> dict[str, str]:
        return {name: sizes(sample[name].shape) for name in self.dynamic} | self.fixed_shapes

    def write_inputs(self, sample: Tensors, folder: Path) -> dict[str, str]:
        """Write each input to a file in the folder, and return the files' names."""
        names = [name for name in sample if name not in self.fixed_shapes]
        files = {name: f"input-{number}.raw" for number, name in enumerate(names)}
        for name, file in files.items():
            (folder / file).write_bytes(sample[name].tobytes())
        return files


def sizes(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def input_ranges(
    specs: list[TensorSpec], given: dict[str, ShapeRange], samples: list[Tensors]
) -> dict[str, ShapeRange]:
    """Return the profile. A dynamic input without a given range gets that of its samples."""
    dynamic = (spec.name for spec in specs if _is_dynamic(spec))
    ranges = {name: range_of([sample[name].shape for sample in samples]) for name in dynamic}
    shape_tensors = {spec.name for spec in specs if spec.default_values}
    # trtexec refuses a range for an input of a fixed shape.
    return ranges | {name: one for name, one in given.items() if name in {*ranges, *shape_tensors}}


def input_bindings(specs: list[TensorSpec], sample: Tensors) -> Bindings:
    values = {s.name: sizes(tuple(sample[s.name].flat)) for s in specs if s.default_values}
    return Bindings([spec.name for spec in specs if _is_dynamic(spec)], values)


def _is_dynamic(spec: TensorSpec) -> bool:
    return spec.dims is None or not all(isinstance(size, int) for size in spec.dims)


def binding_types(dtypes: dict[str, str], formats: str | None, has_int64: bool) -> dict[str, str]:
    """Return the types that tensors have in the engine, given those that they have in ONNX."""
    narrowed = {"float64": "float32"} | ({} if has_int64 else {"int64": "int32"})
    given = [entry.rpartition(":")[0] for entry in (formats or "").lower().split(",")]
    if len(given) not in (1, len(dtypes)):
        raise InputError(f"{formats!r} has {len(given)} formats for {len(dtypes)} tensors.")
    chosen = given * len(dtypes) if len(given) == 1 else given
    return {
        name: NUMPY_TYPES.get(own, own) or narrowed.get(dtype, dtype)
        for (name, dtype), own in zip(dtypes.items(), chosen, strict=True)
    }


def outputs_in(log: str) -> list[str]:
    return list(dict.fromkeys(_OUTPUT.findall(log)))
