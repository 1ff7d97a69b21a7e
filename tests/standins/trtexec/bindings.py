"""Sets up inference: the shape of each input and output, and the bytes of each input file."""

import math
from pathlib import Path

from console import RELEASE, Failed, Uncaught, info, log, shape_text
from flags import check_names, find

_ITEM_BYTES = {"int64": 8, "fp32": 4, "int32": 4, "fp16": 2, "bf16": 2}


def size_bytes(binding):
    return math.prod(binding["dims"]) * _ITEM_BYTES.get(binding["type"], 1)


def _input_shape(tensor, shape):
    name = tensor["name"]
    ones = [size if isinstance(size, int) else 1 for size in tensor["dims"]]
    # Before 8.6, --shapes is silently ignored for an input whose shape the engine has fixed.
    if ones == tensor["dims"] and (shape is None or RELEASE < (8, 6)):
        return ones
    if shape is None:
        shape = ones
        text = f"Shape missing for input with dynamic shape: {name}Automatically setting"
        if RELEASE < (8, 5):
            text = f"Dynamic dimensions required for input: {name}, but no shapes were provided."
            text += " Automatically overriding"
        log("W", f"{text} shape to: {shape_text(shape)}")
    least, _, most = tensor["range"]
    within = all(a <= size <= b for a, size, b in zip(least, shape, most, strict=False))
    if len(shape) != len(least) or not within:
        reason = f"Shape {shape_text(shape)} of {name} does not satisfy any optimization profiles."
        raise Failed(f"[TRT] 3: Error Code 3: API Usage Error ({reason})")
    return shape


def _read_input(path, size):
    try:
        content = Path(path).read_bytes()
    except OSError:
        if RELEASE >= (8, 2):
            raise Uncaught(f"Cannot open file {path}!") from None
        content = b""
    short = RELEASE >= (8, 5) and len(content) < size
    if short or (RELEASE >= (10, 0) and len(content) not in (size, 2 * size)):
        raise Uncaught(f"Unexpected file size for input file: {path}. Note: Expected: {size} bytes")
    return content[:size].ljust(size, b"\0")


def _announce(binding, path):
    role, name, dims = binding["role"], binding["name"], shape_text(binding["dims"])
    if path is not None and RELEASE >= (8, 2):
        info(f"Using values loaded from {path} for input {name}")
    elif RELEASE >= (8, 2) and (role == "input" or RELEASE < (8, 6)):
        info(f"Using random values for {role} {name}")
    if RELEASE < (8, 6):
        info(f"Created {role} binding for {name} with dimensions {dims}")
    else:
        kind = f" and type {binding['type']}" if RELEASE >= (10, 16) else ""
        info(f"{role.title()} binding for {name} with dimensions {dims}{kind} is created.")


def bind(options, engine):
    if index := options.get("useProfile"):
        raise Failed(f"Selected profile index {index} exceeds the number of profiles")
    for flag, named in (("shapes", options.shapes), ("loadInputs", options.inputs)):
        then = f"Invalid tensor names found in --{flag} flag."
        check_names(named, engine["inputs"], "engine bindings", then)
    bindings, symbols = [], {}
    for tensor in engine["inputs"]:
        shape = _input_shape(tensor, find(options.shapes, tensor["name"]))
        symbols.update(zip(tensor["dims"], shape, strict=True))
        bindings.append(tensor | {"role": "input", "dims": shape})
    for tensor in engine["outputs"]:
        # A dimension that no input names keeps its size at the optimal shapes.
        pairs = zip(tensor["dims"], tensor["optimal"], strict=False)
        dims = [symbols.get(size, usual if isinstance(usual, int) else 1) for size, usual in pairs]
        bindings.append(tensor | {"role": "output", "dims": dims})
    for binding in bindings:
        path = find(options.inputs, binding["name"]) if binding["role"] == "input" else None
        if path is not None:
            binding["content"] = _read_input(path, size_bytes(binding))
        _announce(binding, path)
    return bindings
