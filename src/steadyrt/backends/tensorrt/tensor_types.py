"""TensorRT's data types and layouts, and trtexec's syntax for them: `fp16:chw,int8:chw4+chw32`."""

from typing import Any

from steadyrt.errors import InputError

_NUMPY_NAMES = {
    "FLOAT": "float32",
    "HALF": "float16",
    "BF16": "bfloat16",
    "FP8": "float8_e4m3fn",
    "INT8": "int8",
    "UINT8": "uint8",
    "INT32": "int32",
    "INT64": "int64",
    "BOOL": "bool",
}
_TRTEXEC_NAMES = {"FP32": "FLOAT", "FP16": "HALF", "CHW": "LINEAR"}


def numpy_name(dtype: Any) -> str:
    if dtype.name not in _NUMPY_NAMES:
        raise InputError(f"steadyrt cannot handle inputs or outputs of type {dtype.name}.")
    return _NUMPY_NAMES[dtype.name]


def parse_formats(trt: Any, text: str | None, count: int) -> list[tuple[Any, int]]:
    """A type and a mask of layouts for each of `count` tensors. One entry applies to all."""
    if not text:
        return []
    formats = []
    for entry in text.upper().split(","):
        dtype, _, layouts = entry.rpartition(":")
        mask = sum(1 << int(_member(trt.TensorFormat, n, text)) for n in set(layouts.split("+")))
        formats.append((_member(trt.DataType, dtype, text) if dtype else None, mask))
    if len(formats) not in (1, count):
        raise InputError(f"The formats {text!r} have {len(formats)} entries for {count} tensors.")
    return formats * count if len(formats) == 1 else formats


def _member(enum: Any, name: str, text: str) -> Any:
    try:
        return enum.__members__[_TRTEXEC_NAMES.get(name, name)]
    except KeyError:
        raise InputError(
            f"Cannot read {name.lower()!r} in the formats {text!r}. Write TYPE:LAYOUT, as in "
            "fp16:chw."
        ) from None
